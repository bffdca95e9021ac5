#!/usr/bin/env python3
"""The instructions of each step of a 40-byte write on shared memory. Needs the default, optimised build.

    test_steps.py [--profile] WORKLOAD
"""

import os
import pathlib
import sys

from counts import Subject

REPETITIONS = 640
LIMITS = {"post": 200, "land": 250, "complete": 103, "find_nothing": 85}


def main():
    subject = Subject(pathlib.Path(sys.argv[-1]).resolve(), "ofa-v2-soft", dict(os.environ))
    steps = "post", "land", "land_and_complete", "find_nothing"
    profiles = subject.profiles(**dict.fromkeys(steps, REPETITIONS))
    counts = {step: profile.callers_instructions for step, profile in profiles.items()}
    # A dequeue that lands an answer also returns the completion of the write before it.
    counts["complete"] = counts["land_and_complete"] - counts["land"]
    for step, limit in LIMITS.items():
        print(f"{step}: {counts[step]:.0f} instructions, of at most {limit}")
    if "--profile" in sys.argv:
        for step, profile in profiles.items():
            print(f"\n{step}")
            for name, count in profile.by_function.most_common(8):
                print(f"{count:6.1f} {name[:120]}")
    return any(counts[step] > limit for step, limit in LIMITS.items())


if __name__ == "__main__":
    sys.exit(main())
