#!/usr/bin/env python3
"""Counts what socket CM's provider costs on the null device, and fails if a count passes its limit.

It needs the default, optimised build. Instructions are those of every thread, without the device's.
"""

import argparse
import os
import pathlib
import resource
import subprocess
import sys

from counts import DEADLINE_SECONDS, Subject, debian_environment

# The most instructions for one operation of each row of scripts/bench, with GCC 12 on x86-64. The row
# `threads` runs the instructions of `pingpong`. `wait` spins for a time, so it has no steady count;
# against_dapl.py bounds its system calls.
INSTRUCTIONS = {
    "pingpong": 430,
    "write": 232,
    "burst_last": 134,
    "burst_all": 220,
    "empty": 66,
    "empty_8": 66,
    "many": 430,
    "srq": 450,
    "wait_ready": 1_110,
    "rendezvous": 5_850,
    "lmr": 2_020,
    "endpoint": 6_200,
    "connect": 37_500,
}
# The most bytes for each connected endpoint.
BYTES = {
    "heap": 4_500,
    "resident": 8_500,
}
# The other rows only post and dequeue, and must not allocate.
CREATING = {"rendezvous", "lmr", "endpoint", "connect"}


def measure(program, row, environment):
    """Gives the row's figure, and its profile if it has one."""
    if row in BYTES:
        return float(subprocess.check_output([program, "dat", row], env=environment,
                                             timeout=DEADLINE_SECONDS)), None
    profile = Subject(program, "dat", environment).profiles(**{row: 64 if row == "connect" else 2048})[row]
    return profile.instructions, profile


def main():
    limits = INSTRUCTIONS | BYTES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda path: pathlib.Path(path).resolve(), help="verbs_cost")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of: {' '.join(limits)} (default: all)")
    parser.add_argument("--profile", action="store_true", help="print each row's instructions by function")
    parser.add_argument("--beside", action="store_true", help="also count Debian's dapl 2.1.10")
    options = parser.parse_intermixed_args()
    if unknown := set(options.rows) - set(limits):
        parser.error(f"no such row: {' '.join(sorted(unknown))}")
    os.environ["DAT_OVERRIDE"] = str(pathlib.Path(__file__).resolve().parent / "verbs/dat.conf")
    # Valgrind keeps a program to the soft limit that it starts with.
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    failures = 0
    for row in options.rows or limits:
        figure, profile = measure(options.program, row, dict(os.environ))
        text = f"{row}: {figure:,.0f} {'instructions' if profile else 'bytes'}, of at most {limits[row]:,}"
        allocates = profile and row not in CREATING and profile.allocations > 0
        passed = figure <= limits[row] and not allocates
        if options.beside:
            theirs, _ = measure(options.program, row, debian_environment())
            text += f"; 2.1.10 takes {theirs:,.0f}, ratio {figure / theirs:.2f}"
        print(f"{'ok' if passed else 'not ok'} {text}{'; it allocates' if allocates else ''}", flush=True)
        if profile and (options.profile or not passed):
            for name, count in profile.by_function.most_common(25):
                print(f"# {count:10.1f}  {name[:120]}")
        failures += not passed
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
