"""What is measured, what it is compared with, and the goal."""

import dataclasses
import statistics
from collections.abc import Mapping

from .programs import (OWN_CHANNEL, SECONDS_EACH, SHARED_MEMORY, TCP, Datperf, Libfabric, Limits, Mvapich2,
                       OpenMpi, Quantity, Ucx)

KIB = 1 << 10
MIB = 1 << 20
PATHS = {SHARED_MEMORY: "shared memory", TCP: "TCP"}


def _ratio(value: float, reference: float) -> float:
    return value / reference if reference else float("inf")


@dataclasses.dataclass(frozen=True)
class Medians:
    runs: dict[Quantity, list[float]]

    def __getitem__(self, quantity: Quantity) -> float:
        return statistics.median(self.runs[quantity])

    def pair(self, ours: Quantity, reference: Quantity) -> tuple[float, float]:
        """Of the run with the median ratio, because a virtual machine's CPUs can move nearer or further apart
        between runs."""
        pairs = sorted(zip(self.runs[ours], self.runs[reference]), key=lambda pair: _ratio(*pair))
        return pairs[len(pairs) // 2]


@dataclasses.dataclass(frozen=True)
class Row:
    """Less is better in every row. The goal bounds the ratio to the reference, or else our own figure."""

    name: str
    measure: str
    ours: Quantity
    beside: str = ""
    reference: Quantity | None = None
    goal: float | None = None
    unit: str = "µs"
    bare: Quantity | None = None  # the same work without any DAT library

    def quantities(self) -> list[Quantity]:
        return [quantity for quantity in (self.ours, self.reference, self.bare) if quantity]


def latency(adapter: str, size: int, more: str = "-o send", one_cpu: bool = False) -> Quantity:
    arguments = f"-t latency -s {size} --time {SECONDS_EACH} {more}"
    return Quantity(Datperf(adapter, arguments, one_cpu), "median_us")


def stream(adapter: str, size: int, more: str = "--data untouched", key: str = "us_per_message") -> Quantity:
    return Quantity(Datperf(adapter, f"-t bandwidth -o send -s {size} --time {SECONDS_EACH} {more}"), key)


def latencies(adapter: str, size: int) -> dict[str, Quantity]:
    return {"uDAPL": latency(adapter, size),
            "UCX": Quantity(Ucx(adapter, "tag_lat", size), "median_us"),
            "libfabric": Quantity(Libfabric(adapter, size), "median_us")}


def bandwidths(adapter: str, size: int) -> dict[str, Quantity]:
    return {"uDAPL": stream(adapter, size, key="mb_per_s"),
            "UCX": Quantity(Ucx(adapter, "tag_bw", size), "mb_per_s"),
            "libfabric": Quantity(Libfabric(adapter, size), "mb_per_s")}


def _ucx(adapter: str, test: str, size: int) -> tuple[str, Quantity]:
    key = "us_per_message" if test == "tag_bw" else "median_us"
    return f"UCX `{test}`", Quantity(Ucx(adapter, test, size), key)


def _libfabric_row(name: str, adapter: str) -> Row:
    return Row(name, "the same", latency(adapter, 8), "libfabric", latencies(adapter, 8)["libfabric"])


def _watcher_row(name: str, adapter: str) -> Row:
    return Row(name, "write to a target that polled and now only watches",
               latency(adapter, 8, "-o write --watch after-dequeuing"),
               "blocking sockets", Quantity(Limits(), "blocking_socket_us"), 2.0)


def _one_cpu_row(name: str, adapter: str) -> Row:
    return Row(name, "8-byte send, two polling ends on one CPU", latency(adapter, 8, one_cpu=True),
               "blocking sockets on one CPU", Quantity(Limits(), "one_cpu_socket_us"), 5)


def _dat_on_shared_memory() -> list[Row]:
    shm = SHARED_MEMORY
    threads = Datperf(shm, f"--threads 2 -s 8 --time {SECONDS_EACH}")
    return [
        Row("shm-latency-8", "8-byte send", latency(shm, 8), *_ucx(shm, "tag_lat", 8), 1.0),
        _libfabric_row("shm-libfabric", shm),
        Row("shm-write", "40-byte write, found by a loop that watches and dequeues",
            latency(shm, 40, "-o write --watch dequeuing"), *_ucx(shm, "ucp_put_lat", 40), 1.4),
        Row("shm-latency-4k", "4 KiB send", latency(shm, 4 * KIB), *_ucx(shm, "tag_lat", 4 * KIB), 0.9),
        Row("shm-rate", "stream of 8-byte sends, each completed",
            stream(shm, 8, "--data untouched --signal-every 1"), *_ucx(shm, "tag_bw", 8), 1.2),
        Row("shm-bandwidth", "stream of 1 MiB sends", stream(shm, MIB), *_ucx(shm, "tag_bw", MIB), 1.0),
        Row("shm-bandwidth-touched", "the same, each written before and read after", stream(shm, MIB, "")),
        Row("shm-threads", "8-byte send, two threads on one adapter", Quantity(threads, "one_adapter_us"),
            "an adapter each", Quantity(threads, "adapter_each_us"), 1.15),
        _watcher_row("shm-watcher", shm),
        _one_cpu_row("shm-one-cpu", shm)]


def _dat_on_tcp() -> list[Row]:
    return [Row("tcp-latency", "8-byte send", latency(TCP, 8), *_ucx(TCP, "tag_lat", 8), 1.15),
            _libfabric_row("tcp-libfabric", TCP),
            Row("tcp-bandwidth", "stream of 1 MiB sends", stream(TCP, MIB), *_ucx(TCP, "tag_bw", MIB), 1.0),
            _watcher_row("tcp-watcher", TCP),
            _one_cpu_row("tcp-one-cpu", TCP)]


def _mpi_rows(prefix: str, adapter: str, goals: Mapping[str, float | None]) -> list[Row]:
    measures = tuple(goals)
    peer = OpenMpi(TCP if adapter == TCP else SHARED_MEMORY, measures)
    return [Row(f"{prefix}{measure}", f"`{measure}`", Quantity(Mvapich2(adapter, measures), measure),
                "Open MPI", Quantity(peer, measure), goal)
            for measure, goal in goals.items()]


def _connect(adapter: str, connections: int, key: str) -> Quantity:
    return Quantity(Datperf(adapter, f"-t connect --connections {connections} -s 8"), key)


def of_connections(prefix: str, adapter: str, connections: int) -> list[Row]:
    """These apply to any adapter."""
    few = connections // 10

    def scale_row(name: str, unit: str, key: str) -> Row:
        return Row(f"{prefix}scale-{name}", f"{name} for each of {connections:,} connections",
                   _connect(adapter, connections, key), f"of {few:,}", _connect(adapter, few, key), 1.3, unit)

    # Entering and leaving the one wait is all that may show.
    idle = Quantity(Datperf(adapter, "-t idle -s 8 --time 0.5"), "cpu_percent")
    return [scale_row("time", "µs", "connect_us"), scale_row("memory", "KiB", "resident_kib"),
            Row(f"{prefix}scale-descriptors", "descriptors of a connection",
                _connect(adapter, few, "descriptors"), goal=2, unit=""),
            Row(f"{prefix}idle", "CPU used while idle or blocked in a wait", idle, goal=0.1, unit="%")]


def _crowd_row(prefix: str, adapter: str) -> Row:
    return Row(f"{prefix}crowd", "8-byte send beside 1,000 idle connections",
               latency(adapter, 8, "-o send --idle-connections 1000"), "with none", latency(adapter, 8), 1.2)


def of_software(connections: int, with_mpi: bool) -> dict[str, list[Row]]:
    """By the title of their table."""
    goals = {"latency-8": 1.8, "latency-4k": 1.9, "latency-64k": 1.1, "latency-1m": 0.85, "burst-8": 2.7,
             "halo-1k-100us": 1.7, "halo-1k-1ms": 3.0, "halo-32k-100us": 0.9, "halo-32k-1ms": 0.9,
             "halo-test-1k-1ms": None, "get-epoch": 7}
    tcp_goals = {"latency-8": 1.15, "latency-64k": 0.9, "latency-1m": 0.35, "burst-8": 1.2,
                 "halo-1k-100us": 1.2, "halo-1k-1ms": 1.3, "halo-32k-100us": 1.7, "halo-32k-1ms": 1.7,
                 "halo-test-1k-1ms": None, "get-epoch": 2.0}
    mpi = {
        "MVAPICH2 on shared memory": _mpi_rows("mpi-shm-", SHARED_MEMORY, goals),
        "MVAPICH2 on TCP": _mpi_rows("mpi-tcp-", TCP, tcp_goals),
        "MVAPICH2 on its own shared memory, without uDAPL":
            [dataclasses.replace(row, goal=None) for row in _mpi_rows("mpi-own-", OWN_CHANNEL, goals)],
    }
    return {
        **(mpi if with_mpi else {}),
        "DAT on shared memory": _dat_on_shared_memory(),
        "DAT on TCP": _dat_on_tcp(),
        **{f"Idle connections on {PATHS[adapter]}":
           [_crowd_row(prefix, adapter), *of_connections(prefix, adapter, connections)]
           for prefix, adapter in (("shm-", SHARED_MEMORY), ("tcp-", TCP))},
    }


LIMITS = [Row("limit-" + key, measure, Quantity(Limits(), key)) for key, measure in (
    ("cache_line_us", "a cache line between the two CPUs, one way"),
    ("memcpy_us", "`memcpy`, 1 MiB"),
    ("polled_socket_us", "8 bytes one way, polled loopback sockets"))]


def _show(value: float, unit: str) -> str:
    return f"{value:{'.3g' if value < 999.5 else ',.0f'}} {unit}".strip()


def _cells(row: Row, medians: Medians, with_goals: bool) -> dict[str, str]:
    cells = {"Measure": row.measure, "Result": _show(medians[row.ours], row.unit)}
    judged = medians[row.ours]
    if row.reference:
        ours, theirs = medians.pair(row.ours, row.reference)
        judged = _ratio(ours, theirs)
        cells["Result"] = _show(ours, row.unit)
        cells["Beside"] = f"{row.beside}: {_show(theirs, row.unit)}"
        cells["Ratio"] = f"{judged:.2f}"
    if row.bare:
        cells["Bare verbs"] = _show(medians[row.bare], row.unit)
    if with_goals and row.goal:
        cells["Goal"] = f"{row.goal}" + ("" if judged <= row.goal else " **missed**")
    return cells


def table(rows: list[Row], medians: Medians, with_goals: bool) -> str:
    lines = [_cells(row, medians, with_goals) for row in rows]
    headings = [heading for heading in ("Measure", "Result", "Beside", "Ratio", "Goal", "Bare verbs")
                if any(heading in cells for cells in lines)]
    body = [[cells.get(heading, "") for heading in headings] for cells in lines]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *body])
