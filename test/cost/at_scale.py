#!/usr/bin/env python3
"""Compares the cost of each of many connections with that of a tenth as many, and fails if it has grown.

Run it in the lab, where instructions stand for time. It prints the rows of a Markdown table.
"""

import argparse
import json
import os
import pathlib
import subprocess
import sys

from counts import DEADLINE_SECONDS, Subject

LIMIT = 1.3


def instructions(build, adapter, connections):
    subject = Subject(build / "test/cost/workload", adapter, dict(os.environ))
    return subject.profiles(crowd=connections)["crowd"].instructions


def resident_kib(build, adapter, connections):
    command = [build / "tools/datperf/datperf", adapter, "--json", "-t", "connect", "-s", "8",
               "--connections", str(connections)]
    return json.loads(subprocess.check_output(command, timeout=DEADLINE_SECONDS))[0]["resident_kib"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda path: pathlib.Path(path).resolve())
    parser.add_argument("adapters", nargs="+")
    parser.add_argument("--connections", type=int, default=2000)
    options = parser.parse_args()

    passed = True
    for adapter in options.adapters:
        for description, measure in ("instructions", instructions), ("resident KiB", resident_kib):
            many, few = (measure(options.build, adapter, options.connections // part) for part in (1, 10))
            passed &= many <= LIMIT * few
            print(f"| {adapter} | {description} | {many:,.1f} | {few:,.1f} | {many / few:.2f} |", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
