"""The verbs rows: socket CM beside OFA dapl 2.1.10 and bare verbs, on test/cost/verbs/null_device."""

import dataclasses
import functools
import pathlib

from .programs import HERE, Machine, Quantity, output_of
from .rows import Row

ROOT = HERE.parents[1]
TITLE = "Verbs on the null device"

# Name, measure, unit, and the goal for the ratio to 2.1.10.
MEASURES: list[tuple[str, str, str, float | None]] = [
    ("pingpong", "8-byte message: a send, a receive and two dequeues", "ns", 0.55),
    ("write", "inline write and its dequeue", "ns", 0.55),
    ("burst_last", "each of 64 writes, the last signalled", "ns", 0.65),
    ("burst_all", "each of 64 writes, all signalled and dequeued", "ns", 0.48),
    ("empty", "dequeue that finds nothing", "ns", 0.5),
    ("empty_8", "the same, over 8 EVDs in turn", "ns", 0.5),
    ("many", "message, over 1,024 endpoints in turn", "ns", 0.6),
    ("threads", "message, while a second thread does the same", "ns", 0.55),
    ("srq", "message into a shared receive queue", "ns", 0.6),
    ("rendezvous", "64 KiB as MPI sends it: two registrations, three messages, a write", "ns", None),
    ("wait", "message between two threads that block in waits", "ns", None),
    ("wait_ready", "message, with two waits that find their events there", "ns", None),
    ("lmr", "creating and freeing an LMR", "ns", 1.5),
    ("endpoint", "creating and freeing an endpoint", "ns", 1.2),
    ("connect", "CPU time to create, connect, disconnect and free two endpoints", "ns", 0.65),
    ("heap", "memory allocated for each connected endpoint", "bytes", 0.9),
    ("resident", "memory touched for each connected endpoint", "bytes", 0.55),
    ("first_open", "CPU time for a process's first open and close", "ns", None),
    ("reopen", "a later open and close", "ns", None),
]


@functools.cache
def _debian_libraries() -> pathlib.Path:
    root = pathlib.Path(output_of([str(ROOT / "scripts/debian-dapl")]).strip())
    return next(root.rglob("libdat2.so.2")).parent


@dataclasses.dataclass(frozen=True)
class VerbsCost:
    row: str
    way: str = "dat"
    on_debian: bool = False

    def run(self, machine: Machine) -> dict[str, float]:
        libraries = (["env", f"LD_LIBRARY_PATH={_debian_libraries()}"] if self.on_debian
                     else [machine.built("run")])
        # In a network of its own, it meets no sockets of earlier runs.
        printed = output_of([str(ROOT / "test/on-host"), *libraries,
                             "env", f"DAT_OVERRIDE={ROOT / 'test/cost/verbs/dat.conf'}",
                             "taskset", "-c", f"{machine.client_cpu},{machine.server_cpu}",
                             machine.built("test/cost/verbs/verbs_cost"), self.way, self.row])
        return {"figure": float(printed.split()[-1])}


ROWS = [Row(f"verbs-{name}", measure, Quantity(VerbsCost(name), "figure"),
            "2.1.10", Quantity(VerbsCost(name, on_debian=True), "figure"), goal, unit,
            bare=Quantity(VerbsCost(name, "bare"), "figure"))
        for name, measure, unit, goal in MEASURES]
