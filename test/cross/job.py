#!/usr/bin/env python3
"""What test/cross/run does with a cross build. A guest has no Meson, so its tests become a shell script.

    job.py targets BUILD_FOLDER               prints what to build: all that is installed, and those tests
    job.py script BUILD_FOLDER LIBRARY_PATH   prints the script
"""
import json
import os
import shlex
import sys
from pathlib import Path

WANTED = ("registry", "soft", "conformance")


def introspect(build, topic):
    return json.loads(Path(build, f"meson-info/intro-{topic}.json").read_text())


def wanted_tests(build):
    tests = [test for test in introspect(build, "tests") if test["name"].startswith(WANTED)
             and test["protocol"] == "gtest" and "udapl:host" in test["suite"]]
    if not all(any(test["name"].startswith(name) for test in tests) for name in WANTED):
        sys.exit(f"{build} lacks one of the tests {WANTED}")
    return tests


def print_targets(build):
    needed = {target for test in wanted_tests(build) for target in test["depends"]}
    for target in introspect(build, "targets"):
        if target["installed"] or target["id"] in needed:
            print(os.path.relpath(target["filename"][0], build))


def print_script(build, library_path):
    print(f"cd {shlex.quote(build)} || exit\nstatus=0")
    for test in wanted_tests(build):
        environment = {**test["env"], "LD_LIBRARY_PATH": library_path}
        command = ["env", *map("=".join, environment.items()), "./run", *test["cmd"], "--gtest_brief=1"]
        print(f"echo '--- {test['name']}'\n{shlex.join(command)} || status=1")
    print("exit $status")


if __name__ == "__main__":
    {"targets": print_targets, "script": print_script}[sys.argv[1]](*sys.argv[2:])
