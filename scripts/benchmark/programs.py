"""Runs each measuring program once, and gives its figures under datperf's names and in its units."""

import dataclasses
import functools
import json
import os
import pathlib
import platform
import re
import shutil
import socket
import subprocess
import time
from typing import Protocol

SHARED_MEMORY = "ofa-v2-soft"
TCP = "ofa-v2-soft-tcp"
OWN_CHANNEL = ""  # of MVAPICH2
HERE = pathlib.Path(__file__).resolve().parent
DEADLINE_SECONDS = 600
SECONDS_EACH = 0.15


class BenchError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Machine:
    build: pathlib.Path
    peers: pathlib.Path | None  # where UCX, Open MPI and libfabric are installed; None: conda-forge's
    mvapich2: pathlib.Path | None
    client_cpu: int
    server_cpu: int

    def built(self, name: str) -> str:
        if not (self.build / name).exists():
            raise BenchError(f"{self.build / name} is missing; build the project with its tests")
        return str(self.build / name)

    @functools.cached_property
    def peer_prefix(self) -> pathlib.Path:
        fetch = ["bash", "-c", '. "$0" && conda_packages ucx=1.22 openmpi=5 libfabric=2']
        return self.peers or pathlib.Path(output_of([*fetch, str(HERE.parent / "setup.sh")]).strip())

    def two_ranks(self, command: list[str]) -> list[str]:
        """As both MPIs' launchers take it."""
        first, second = (["-n", "1", "taskset", "-c", str(cpu), *command]
                         for cpu in (self.client_cpu, self.server_cpu))
        return [*first, ":", *second]

    def describe(self) -> str:
        model = re.search(r"model name\s*: (.*)", pathlib.Path("/proc/cpuinfo").read_text())
        kernel = ".".join(platform.release().split(".")[:2])
        return f"{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, Linux {kernel}"


class Program(Protocol):
    def run(self, machine: Machine) -> dict[str, float]: ...


@dataclasses.dataclass(frozen=True)
class Quantity:
    program: Program
    key: str


@dataclasses.dataclass(frozen=True)
class Datperf:
    adapter: str
    arguments: str
    one_cpu: bool = False

    def run(self, machine: Machine) -> dict[str, float]:
        cpus = f"{machine.client_cpu},{machine.client_cpu if self.one_cpu else machine.server_cpu}"
        rows = json.loads(output_of([
            machine.built("run"), machine.built("tools/datperf/datperf"), self.adapter,
            "--json", "--cpus", cpus, *self.arguments.split()]))
        # The idle test has a row for each state, of which the worse counts.
        figures = {key: max(row[key] for row in rows) for key in rows[0]}
        times = {"messages_per_s": "us_per_message", "one_adapter_messages_per_s": "one_adapter_us",
                 "adapter_each_messages_per_s": "adapter_each_us"}
        return figures | {time: 1e6 / figures[rate] for rate, time in times.items() if rate in figures}


@dataclasses.dataclass(frozen=True)
class Mvapich2:
    adapter: str
    measures: tuple[str, ...]

    def run(self, machine: Machine) -> dict[str, float]:
        assert machine.mvapich2
        program = _compile_mpi_speed(machine, machine.mvapich2, "mvapich2")
        settings = ["MV2_ENABLE_AFFINITY=0", "MV2_DEFAULT_MAX_SEND_WQE=256",
                    f"MV2_DAPL_PROVIDER={self.adapter or SHARED_MEMORY}",
                    f"MV2_USE_SHARED_MEM={int(self.adapter == OWN_CHANNEL)}"]
        return _mpi_figures([machine.built("run"), "env", *settings,
                             str(machine.mvapich2 / "bin/mpiexec"),
                             *machine.two_ranks([program, *self.measures])])


@dataclasses.dataclass(frozen=True)
class OpenMpi:
    adapter: str
    measures: tuple[str, ...]

    def run(self, machine: Machine) -> dict[str, float]:
        program = _compile_mpi_speed(machine, machine.peer_prefix, "openmpi")
        options = ("--allow-run-as-root --bind-to none --oversubscribe --mca pml ucx --mca pml_ucx_tls any "
                   "--mca pml_ucx_devices any")
        return _mpi_figures(["env", *_ucx_settings(self.adapter), str(machine.peer_prefix / "bin/mpirun"),
                             *options.split(), *machine.two_ranks([program, *self.measures])])


@dataclasses.dataclass(frozen=True)
class Limits:
    def run(self, machine: Machine) -> dict[str, float]:
        cpus = [str(machine.client_cpu), str(machine.server_cpu)]
        return dict(json.loads(output_of([machine.built("test/cost/machine-limits"), *cpus])))


@dataclasses.dataclass(frozen=True)
class Ucx:
    adapter: str
    test: str
    size: int

    def run(self, machine: Machine) -> dict[str, float]:
        port = _free_port()
        command = ["env", *_ucx_settings(self.adapter), str(machine.peer_prefix / "bin/ucx_perftest"),
                   "-p", str(port)]
        count = _round_trips(self.adapter, self.size) * (3 if self.test == "tag_bw" else 1)
        client = ["127.0.0.1", "-t", self.test, "-s", str(self.size), "-n", str(count),
                  "-w", str(count // 10), "-v", "-f"]
        lines = _serve_and_ask(port, [*command, "-c", str(machine.server_cpu)],
                               [*command, "-c", str(machine.client_cpu), *client]).splitlines()
        figures = dict(zip(lines[-2].split(","), map(float, lines[-1].split(","))))
        return {"median_us": figures["50.0_percentile_lat"], "us_per_message": 1e6 / figures["overall_mr"],
                "mb_per_s": figures["overall_mr"] * self.size / 1e6}


@dataclasses.dataclass(frozen=True)
class Libfabric:
    """It has only a ping-pong, and reports only the mean. conda-forge has the library without it."""

    adapter: str
    size: int

    def run(self, machine: Machine) -> dict[str, float]:
        port = _free_port()
        provider = "-p shm -e rdm" if self.adapter == SHARED_MEMORY else "-p tcp -e msg -d lo"
        command = ["env", f"LD_LIBRARY_PATH={machine.peer_prefix / 'lib'}",
                   _installed("fi_pingpong", "libfabric-bin"), *provider.split(), "-S", str(self.size),
                   "-I", str(_round_trips(self.adapter, self.size))]
        lines = _serve_and_ask(
            port, ["taskset", "-c", str(machine.server_cpu), *command, "-B", str(port)],
            ["taskset", "-c", str(machine.client_cpu), *command, "-P", str(port), "127.0.0.1"]).splitlines()
        figures = dict(zip(lines[-2].split(), lines[-1].split()))
        return {"median_us": float(figures["usec/xfer"]), "mb_per_s": float(figures["MB/sec"])}


def _ucx_settings(adapter: str) -> list[str]:
    return [f"UCX_TLS={'sm' if adapter == SHARED_MEMORY else 'tcp'},self", "UCX_NET_DEVICES=lo"]


@functools.cache
def _compile_mpi_speed(machine: Machine, prefix: pathlib.Path, name: str) -> str:
    program = str(machine.build / f"mpi_speed-{name}")
    output_of([machine.built("run"), "env", "OMPI_CC=cc", str(prefix / "bin/mpicc"), "-O2",
               str(HERE / "mpi_speed.c"), "-o", program])
    return program


def _mpi_figures(command: list[str]) -> dict[str, float]:
    return {name: float(value) for name, value in re.findall(r"(?m)^(\S+) ([\d.]+)$", output_of(command))}


def _round_trips(adapter: str, size: int) -> int:
    """About as many as fill SECONDS_EACH, for the peers, which cannot be given a time."""
    one_way_us = 0.2 + size / 3000 if adapter == SHARED_MEMORY else 5 + size / 3000
    return int(SECONDS_EACH * 1e6 / (2 * one_way_us))


def _installed(program: str, package: str) -> str:
    if path := shutil.which(program):
        return path
    raise BenchError(f"{program} is missing; install {package}")


def output_of(command: list[str]) -> str:
    try:
        return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              text=True, timeout=DEADLINE_SECONDS).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise BenchError(error) from error


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _is_listening(port: int) -> bool:
    """Asks the kernel, because these servers would take a trial connection for their one client."""
    return re.search(f":{port:04X} 0+:0000 0A ", pathlib.Path("/proc/net/tcp").read_text()) is not None


def _serve_and_ask(port: int, server_command: list[str], client_command: list[str]) -> str:
    with subprocess.Popen(server_command, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + DEADLINE_SECONDS
            while not _is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"this server did not start: {' '.join(server_command)}")
                time.sleep(0.005)
            output = output_of(client_command)
            server.wait(DEADLINE_SECONDS)
            return output
        finally:
            server.terminate()
