#!/usr/bin/env python3
"""Counts what a verbs provider costs beside Debian's dapl 2.1.10, and fails if a limit is passed.

These counts need a kernel's device, so run it in the lab; verbs_limits.py counts the data path.
It prints the rows of a Markdown table, and the profile of a row that fails.
"""

import argparse
import os
import pathlib
import sys

from counts import Subject, debian_environment

WAITS = 50
CONNECTIONS = 20
# How often these are made depends on the schedule.
WAITING_CALLS = {"futex", "poll", "epoll_wait", "sched_yield"}

# Key, description, and the ratio above which this check fails.
MEASURES = [
    ("calls", "system calls for a message with a blocking wait", 1.0),
    ("switches", "context switches for that message", 1.0),
    ("connection_calls", "system calls to make and end a connection, but for waits", 1.0),
    ("connections", "instructions for that", None),
]
# A connection's time is in its system calls, so its instructions have only a bound of their own.
MOST_INSTRUCTIONS_FOR_A_CONNECTION = 34_000


def measure(subject):
    """Maps each key of MEASURES to its parts, by function or system call."""
    connection_calls = subject.system_calls("connections", CONNECTIONS, all_threads=True)
    return {
        "connections": subject.profiles(connections=CONNECTIONS)["connections"].by_function,
        "calls": subject.system_calls("blocked", WAITS, all_threads=True),
        "connection_calls": {name: count for name, count in connection_calls.items()
                             if name not in WAITING_CALLS},
        "switches": {"voluntary": subject.context_switches("blocked", WAITS)},
    }


def print_parts(parts):
    for name, count in sorted(parts.items(), key=lambda part: -part[1])[:40]:
        print(f"{count:12.1f}  {name[:120]}", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=lambda path: pathlib.Path(path).resolve())
    parser.add_argument("adapters", nargs="+")
    parser.add_argument("--profile", action="store_true", help="print the profile of every row")
    options = parser.parse_args()

    passed = True
    for adapter in options.adapters:
        ours = measure(Subject(options.workload, adapter, dict(os.environ)))
        theirs = measure(Subject(options.workload, adapter, debian_environment()))
        for key, description, limit in MEASURES:
            mine, reference = (round(sum(side[key].values())) for side in (ours, theirs))
            within_limit = mine <= (limit * reference if limit else MOST_INSTRUCTIONS_FOR_A_CONNECTION)
            passed &= within_limit
            print(f"| {adapter} | {description} | {mine:,} | {reference:,} | {mine / reference:.2f} |"
                  f"{'' if within_limit else ' too many'}", flush=True)
            if options.profile or not within_limit:
                print_parts(ours[key])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
