"""What is measured, what it is compared with, and the goal."""

import dataclasses
import statistics

from .programs import SECONDS_EACH, SHARED_MEMORY, TCP, Datperf, Libfabric, Limits, Quantity, Ucx

KIB = 1 << 10
MIB = 1 << 20
PATHS = {SHARED_MEMORY: "shared memory", TCP: "TCP"}


@dataclasses.dataclass(frozen=True)
class Medians:
    runs: dict[Quantity, list[float]]

    def __getitem__(self, quantity: Quantity) -> float:
        return statistics.median(self.runs[quantity])

    def ratio(self, ours: Quantity, reference: Quantity) -> float:
        """Run by run, because a virtual machine's CPUs can move nearer or further apart between runs."""
        return statistics.median(value / other if other else float("inf")
                                 for value, other in zip(self.runs[ours], self.runs[reference]))


@dataclasses.dataclass(frozen=True)
class Unit:
    name: str
    scale: float = 1

    def show(self, value: float) -> str:
        scaled = value * self.scale
        return f"{scaled:{'.3g' if scaled < 1000 else ',.0f'}} {self.name}".strip()


MICROSECONDS = Unit("µs")
GB_PER_S = Unit("GB/s", 1e-3)


@dataclasses.dataclass(frozen=True)
class Goal:
    """A bound on our figure, or on its ratio to a reference."""

    bound: float
    name: str = ""
    reference: Quantity | None = None
    at_least: bool = False


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    path: str
    measure: str
    unit: Unit
    ours: Quantity
    goals: list[Goal]

    def quantities(self) -> list[Quantity]:
        return [self.ours] + [goal.reference for goal in self.goals if goal.reference]


def latency(adapter: str, size: int, operation: str = "send", idle: int = 0,
            refused: bool = False) -> Quantity:
    arguments = f"-t latency -o {operation} -s {size} --time {SECONDS_EACH} --idle-connections {idle}"
    return Quantity(Datperf(adapter, arguments, refused), "median_us")


def latencies(adapter: str, size: int) -> dict[str, Quantity]:
    return {"uDAPL": latency(adapter, size),
            "UCX": Quantity(Ucx(adapter, "tag_lat", size), "median_us"),
            "libfabric": Quantity(Libfabric(adapter, size), "median_us")}


def bandwidths(adapter: str, size: int) -> dict[str, Quantity]:
    ours = Datperf(adapter, f"-t bandwidth -o send -s {size} --time {SECONDS_EACH}")
    return {"uDAPL": Quantity(ours, "mb_per_s"),
            "UCX": Quantity(Ucx(adapter, "tag_bw", size), "mb_per_s"),
            "libfabric": Quantity(Libfabric(adapter, size), "mb_per_s")}


def _latency_row(name: str, adapter: str, size: int, size_name: str, of_ucx: float) -> Row:
    found = latencies(adapter, size)
    return Row(name, PATHS[adapter], f"send latency, {size_name}", MICROSECONDS, found["uDAPL"],
               [Goal(of_ucx, "UCX", found["UCX"]), Goal(1.0, "libfabric", found["libfabric"])])


def _bandwidth_row(name: str, adapter: str, of_each_peer: float) -> Row:
    found = bandwidths(adapter, MIB)
    return Row(name, PATHS[adapter], "send bandwidth, 1 MiB", GB_PER_S, found.pop("uDAPL"),
               [Goal(of_each_peer, peer, quantity, at_least=True) for peer, quantity in found.items()])


def _rate_row() -> Row:
    found = bandwidths(SHARED_MEMORY, 8)
    rates = {name: Quantity(quantity.program, "messages_per_s") for name, quantity in found.items()}
    return Row("shm-rate", PATHS[SHARED_MEMORY], "message rate, 8 B", Unit("million/s", 1e-6), rates["uDAPL"],
               [Goal(1.2, "UCX", rates["UCX"], at_least=True)])


def _write_row(name: str, path: str, ours: Quantity, limit_name: str, limit_key: str) -> Row:
    return Row(name, path, "8-byte write to a target that watches memory", MICROSECONDS, ours,
               [Goal(2.0, limit_name, Quantity(Limits(), limit_key))])


def _connect(adapter: str, connections: int, key: str) -> Quantity:
    return Quantity(Datperf(adapter, f"-t connect --connections {connections} -s 8"), key)


def _idle_connection_rows(prefix: str, adapter: str, connections: int) -> list[Row]:
    path = PATHS[adapter]
    return [
        Row(f"{prefix}crowd", path, "send latency, 8 B, beside 1,000 idle connections", MICROSECONDS,
            latency(adapter, 8, idle=1000), [Goal(1.2, "with none", latency(adapter, 8))]),
        Row(f"{prefix}footprint-memory", path, "resident memory of an idle connection", Unit("KiB"),
            _connect(adapter, connections // 10, "resident_kib"), [Goal(64)]),
        Row(f"{prefix}footprint-files", path, "descriptors of an idle connection", Unit(""),
            _connect(adapter, connections // 10, "descriptors"), [Goal(2)]),
    ]


def of_any_adapter(prefix: str, adapter: str, path: str, connections: int) -> list[Row]:
    def scale_row(name: str, unit: Unit, key: str) -> Row:
        few = connections // 10
        return Row(f"{prefix}scale-{name}", path, f"{name} for each of {connections:,} connections", unit,
                   _connect(adapter, connections, key),
                   [Goal(1.3, f"of {few:,}", _connect(adapter, few, key))])

    # Entering and leaving the one wait is all that may show.
    idle = Quantity(Datperf(adapter, "-t idle -s 8 --time 0.5"), "cpu_percent")
    return [scale_row("time", MICROSECONDS, "connect_us"), scale_row("memory", Unit("KiB"), "resident_kib"),
            Row(f"{prefix}idle", path, "CPU used while idle or blocked in a wait", Unit("%"), idle,
                [Goal(0.1)])]


def of_software(connections: int) -> list[Row]:
    blocking = ("blocking sockets", "blocking_socket_us")
    return [
        _latency_row("shm-latency-8", SHARED_MEMORY, 8, "8 B", 1.0),
        _latency_row("shm-latency-4k", SHARED_MEMORY, 4 * KIB, "4 KiB", 1.0),
        _rate_row(),
        _bandwidth_row("shm-bandwidth", SHARED_MEMORY, 1.2),
        _write_row("shm-write", PATHS[SHARED_MEMORY], latency(SHARED_MEMORY, 8, "write"),
                   "`process_vm_writev`", "process_write_us"),
        _write_row("shm-refused-write", "shared memory, cross-process copy refused",
                   latency(SHARED_MEMORY, 8, "write", refused=True), *blocking),
        *_idle_connection_rows("shm-", SHARED_MEMORY, connections),
        *of_any_adapter("shm-", SHARED_MEMORY, PATHS[SHARED_MEMORY], connections),
        _latency_row("tcp-latency", TCP, 8, "8 B", 1.15),
        _bandwidth_row("tcp-bandwidth", TCP, 1.0),
        _write_row("tcp-write", PATHS[TCP], latency(TCP, 8, "write"), *blocking),
        *_idle_connection_rows("tcp-", TCP, connections),
        *of_any_adapter("tcp-", TCP, PATHS[TCP], connections),
    ]


LIMITS = [
    ("a cache line between the two CPUs, one way", MICROSECONDS, Quantity(Limits(), "cache_line_us")),
    ("`memcpy`, 1 MiB", Unit("GB/s"), Quantity(Limits(), "memcpy_gb_per_s")),
    ("`process_vm_writev`, 8 B", MICROSECONDS, Quantity(Limits(), "process_write_us")),
    ("`process_vm_writev`, 1 MiB", Unit("GB/s"), Quantity(Limits(), "process_write_gb_per_s")),
    ("8 B one way, polled loopback sockets", MICROSECONDS, Quantity(Limits(), "polled_socket_us")),
    ("8 B one way, blocking loopback sockets", MICROSECONDS, Quantity(Limits(), "blocking_socket_us")),
]


def _table(headings: list[str], lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *lines])


def _judge(row: Row, goal: Goal, medians: Medians) -> list[str]:
    value = medians[row.ours]
    cells, bound = ["", ""], row.unit.show(goal.bound)
    if goal.reference:
        value = medians.ratio(row.ours, goal.reference)
        cells = [f"{goal.name}: {row.unit.show(medians[goal.reference])}", f"{value:.2f}"]
        bound = str(goal.bound)
    met = value >= goal.bound if goal.at_least else value <= goal.bound
    return [*cells, f"at {'least' if goal.at_least else 'most'} {bound}", "yes" if met else "**no**"]


def results_table(rows: list[Row], medians: Medians) -> str:
    lines = []
    for row in rows:
        ours = [row.path, row.measure, row.unit.show(medians[row.ours])]
        for goal in row.goals:
            lines.append(ours + _judge(row, goal, medians))
            ours = ["", "", ""]
    return _table(["Path", "Measure", "uDAPL", "Beside", "Ratio", "Goal", "Met"], lines)


def limits_table(medians: Medians) -> str:
    return _table(["The machine's limit", "Measured"],
                  [[name, unit.show(medians[quantity])] for name, unit, quantity in LIMITS])
