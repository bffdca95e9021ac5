"""Runs each measuring program once, and gives its figures under datperf's names and in its units."""

import dataclasses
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
DEADLINE_SECONDS = 600
SECONDS_EACH = 0.15


class BenchError(Exception):
    pass


@dataclasses.dataclass(frozen=True)
class Machine:
    build: pathlib.Path
    client_cpu: int
    server_cpu: int

    def built(self, name: str) -> str:
        if not (self.build / name).exists():
            raise BenchError(f"{self.build / name} is missing; build the project with its tests")
        return str(self.build / name)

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
    copy_refused: bool = False

    def run(self, machine: Machine) -> dict[str, float]:
        sandbox = [machine.built("test/cost/refuse-process-copy")] if self.copy_refused else []
        rows = json.loads(_output([
            *sandbox, machine.built("run"), machine.built("tools/datperf/datperf"), self.adapter, "--json",
            "--cpus", f"{machine.client_cpu},{machine.server_cpu}", *self.arguments.split()]))
        # The idle test has a row for each state, of which the worse counts.
        return {key: max(row[key] for row in rows) for key in rows[0]}


@dataclasses.dataclass(frozen=True)
class Limits:
    def run(self, machine: Machine) -> dict[str, float]:
        cpus = [str(machine.client_cpu), str(machine.server_cpu)]
        return dict(json.loads(_output([machine.built("test/cost/machine-limits"), *cpus])))


@dataclasses.dataclass(frozen=True)
class Ucx:
    adapter: str
    test: str
    size: int

    def run(self, machine: Machine) -> dict[str, float]:
        port = _free_port()
        transports = "sm" if self.adapter == SHARED_MEMORY else "tcp"
        command = ["env", f"UCX_TLS={transports}", "UCX_NET_DEVICES=lo",
                   _installed("ucx_perftest", "ucx-utils"), "-p", str(port)]
        count = _round_trips(self.adapter, self.size) * (3 if self.test == "tag_bw" else 1)
        client = ["127.0.0.1", "-t", self.test, "-s", str(self.size), "-n", str(count),
                  "-w", str(count // 10), "-v", "-f"]
        lines = _serve_and_ask(port, [*command, "-c", str(machine.server_cpu)],
                               [*command, "-c", str(machine.client_cpu), *client]).splitlines()
        figures = dict(zip(lines[-2].split(","), map(float, lines[-1].split(","))))
        return {"median_us": figures["50.0_percentile_lat"], "messages_per_s": figures["overall_mr"],
                "mb_per_s": figures["overall_mr"] * self.size / 1e6}


@dataclasses.dataclass(frozen=True)
class Libfabric:
    """It has only a ping-pong, and reports only the mean."""

    adapter: str
    size: int

    def run(self, machine: Machine) -> dict[str, float]:
        port = _free_port()
        provider = "-p shm -e rdm" if self.adapter == SHARED_MEMORY else "-p tcp -e msg -d lo"
        command = [_installed("fi_pingpong", "libfabric-bin"), *provider.split(), "-S", str(self.size),
                   "-I", str(_round_trips(self.adapter, self.size))]
        lines = _serve_and_ask(
            port, ["taskset", "-c", str(machine.server_cpu), *command, "-B", str(port)],
            ["taskset", "-c", str(machine.client_cpu), *command, "-P", str(port), "127.0.0.1"]).splitlines()
        figures = dict(zip(lines[-2].split(), lines[-1].split()))
        return {"median_us": float(figures["usec/xfer"]), "mb_per_s": float(figures["MB/sec"])}


def _round_trips(adapter: str, size: int) -> int:
    """About as many as fill SECONDS_EACH, for the peers, which cannot be given a time."""
    one_way_us = 0.2 + size / 3000 if adapter == SHARED_MEMORY else 5 + size / 3000
    return int(SECONDS_EACH * 1e6 / (2 * one_way_us))


def _installed(program: str, package: str) -> str:
    if path := shutil.which(program):
        return path
    raise BenchError(f"{program} is missing; install {package}")


def _output(command: list[str]) -> str:
    try:
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True,
                              timeout=DEADLINE_SECONDS).stdout
    except subprocess.SubprocessError as error:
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
            output = _output(client_command)
            server.wait(DEADLINE_SECONDS)
            return output
        finally:
            server.terminate()
