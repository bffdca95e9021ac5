#!/usr/bin/env python3
"""Prints a shell script that runs a cross build's tests of the registry and the software provider.

A guest has no Meson. Usage: write_job.py BUILD_FOLDER LIBRARY_PATH
"""
import json
import shlex
import sys
from pathlib import Path

WANTED = ("registry", "soft", "conformance")


def main(build, library_path):
    tests = [test for test in json.loads(Path(build, "meson-info/intro-tests.json").read_text())
             if test["protocol"] == "gtest" and "udapl:host" in test["suite"]
             and test["name"].startswith(WANTED)]
    if not all(any(test["name"].startswith(name) for test in tests) for name in WANTED):
        return f"{build} lacks one of the tests {WANTED}"
    print(f"cd {shlex.quote(build)} || exit\nstatus=0")
    for test in tests:
        environment = {**test["env"], "LD_LIBRARY_PATH": library_path}
        command = ["env", *map("=".join, environment.items()), "./run", *test["cmd"], "--gtest_brief=1"]
        print(f"echo '--- {test['name']}'\n{shlex.join(command)} || status=1")
    print("exit $status")
    return None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
