"""Counts what the workload program costs, with callgrind and strace."""

import collections
import dataclasses
import os
import pathlib
import re
import subprocess
import tempfile

DEADLINE_SECONDS = 240
DEVICE_LIBRARY = re.compile(r"(-rdmav\d+|verbs_stand_in|null_device/libibverbs)\.so")
ALLOCATOR = re.compile(r"(malloc|calloc|realloc|memalign)(@|$)")
CACHE_LINE = 64
MARK = "getppid"
# The workload's own calls, and clock readings, which enter the kernel only under emulation.
UNCOUNTED_CALLS = {"clock_nanosleep", "pread64", "getrusage", "clock_gettime", "gettimeofday"}


def debian_environment():
    """Selects Debian's dapl 2.1.10."""
    script = pathlib.Path(__file__).resolve().parents[2] / "scripts/debian-dapl"
    root = pathlib.Path(subprocess.check_output(script, text=True).strip())
    return {**os.environ, "LD_LIBRARY_PATH": str(next(root.rglob("libdat2.so.2")).parent)}


@dataclasses.dataclass
class Profile:
    """For one repetition of a phase."""

    by_function: collections.Counter = dataclasses.field(default_factory=collections.Counter)
    allocations: float = 0  # By the calling thread.
    callers_instructions: float = 0

    @property
    def instructions(self):
        return sum(self.by_function.values())

    def add_thread(self, text, repetitions, program):
        is_caller = "\nthread: 1\n" in text
        names = {}
        lines = iter(text.splitlines())
        for line in lines:
            key, _, value = line.partition("=")
            if key in ("ob", "fn", "cfn", "cob"):
                names[key] = value
            elif key == "calls":
                inclusive = int(next(lines).split()[1])  # It is listed again under the callee's own name.
                callee_object = names.pop("cob", names["ob"])
                if DEVICE_LIBRARY.search(names["ob"]) and not DEVICE_LIBRARY.search(callee_object):
                    self.by_function["(called by the driver)"] -= inclusive / repetitions
                if is_caller and ALLOCATOR.search(names["cfn"]) and not ALLOCATOR.search(names["fn"]):
                    self.allocations += int(value.split()[0]) / repetitions
            elif line[:1].isdigit() and names["ob"] != program and not DEVICE_LIBRARY.search(names["ob"]):
                self.by_function[names["fn"]] += int(line.split()[1]) / repetitions
                self.callers_instructions += is_caller * int(line.split()[1]) / repetitions


@dataclasses.dataclass
class Subject:
    """One adapter of the library that `environment` selects."""

    program: pathlib.Path
    adapter: str
    environment: dict

    def profiles(self, **phases):
        """Maps each phase to its instructions in all threads, bar the program's and the driver's."""
        profiles = {phase: Profile() for phase in phases}
        with tempfile.TemporaryDirectory() as folder:
            self._run(["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no", "--separate-threads=yes",
                       "--compress-strings=no", "--compress-pos=no", "--read-inline-info=no",
                       f"--callgrind-out-file={folder}/profile"], phases)
            for dump in pathlib.Path(folder).iterdir():
                text = dump.read_text()
                if phase := re.search(r"Trigger: Client Request: (\w+)", text):
                    profiles[phase[1]].add_thread(text, phases[phase[1]], str(self.program))
        if not all(profile.instructions for profile in profiles.values()):
            raise RuntimeError("callgrind counted nothing")
        return profiles

    def system_calls(self, phase, repetitions, all_threads):
        """Maps the name of each call to how often one repetition makes it."""
        with tempfile.NamedTemporaryFile("r") as trace:
            self._run(["strace", "-o", trace.name] + ["-f"] * all_threads, {phase: repetitions})
            calls = re.findall(r"^[\d ]*(\w+)\(", trace.read(), re.MULTILINE)
        begin, end = (place for place, name in enumerate(calls) if name == MARK)
        counts = collections.Counter(name for name in calls[begin + 1:end] if name not in UNCOUNTED_CALLS)
        return {name: count / repetitions for name, count in counts.items()}

    def stores_by_turn(self, phase, repetitions):
        """For each turn of the phase, how often the thread that took it wrote each cache line."""
        command = ["valgrind", "--tool=lackey", "--trace-mem=yes", "--trace-sched=yes", "--log-fd=1",
                   self.program, self.adapter, phase, str(repetitions)]
        turns, running, taker = [], None, None
        drop_fetches_and_loads = ["grep", "-av", "^I\\|^ L"]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE) as trace, \
                subprocess.Popen(drop_fetches_and_loads, stdin=trace.stdout, stdout=subprocess.PIPE) as log:
            for line in log.stdout:
                if line.startswith(b" "):
                    if taker is not None and running == taker:
                        turns[-1][int(line[3:line.index(b",")], 16) // CACHE_LINE] += 1
                elif scheduled := re.search(rb"SCHED\[(\d+)\]: +acquired", line):
                    running = scheduled[1]
                elif line.endswith(b" of %d\n" % repetitions):
                    turns.append(collections.Counter())
                    taker = running
                elif line.endswith(b"end of turn\n"):
                    taker = None
        if trace.returncode != 0:
            raise RuntimeError("the workload failed")
        return turns

    def context_switches(self, phase, repetitions):
        return int(self._run([], {phase: repetitions}).split()[-1]) / repetitions

    def _run(self, tool, phases):
        arguments = [str(word) for phase in phases.items() for word in phase]
        return subprocess.run([*tool, self.program, self.adapter, *arguments], env=self.environment,
                              check=True, stdout=subprocess.PIPE, text=True, timeout=DEADLINE_SECONDS).stdout
