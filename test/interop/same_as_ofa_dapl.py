#!/usr/bin/python3
"""Runs the observer on Debian's OFA dapl 2.1.10 and on this build, in the lab: OBSERVER INFINIBAND_STAND_IN.

Every difference must be in differences.txt, every line of that list must still be needed, and each must name
a row of docs/compatibility.md. Reports in the Test Anything Protocol.
"""
import glob
import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
ABSENT = "(absent)"
SUCCESS = "DAT_SUCCESS"


def observe(command, adapter, environment):
    with tempfile.NamedTemporaryFile("r") as lines:
        subprocess.run([command, adapter, lines.name], env=os.environ | environment, check=True,
                       stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return dict(line.rstrip("\n").split(" = ", 1) for line in lines)


def read_list():
    """Gives (row of the manual, pattern of the key, of their value, of ours) for each line."""
    entries = []
    for line in (HERE / "differences.txt").read_text().splitlines():
        if line.startswith("["):
            row = line.strip("[]")
        elif line and not line.startswith("#"):
            entries.append((row, *(part.strip() for part in line.split("|"))))
    return entries


def differences(theirs, ours):
    """Where only one library has let a call succeed, what only it then observes is no further difference."""
    found = [(key, theirs.get(key, ABSENT), ours.get(key, ABSENT))
             for key in theirs | ours if theirs.get(key) != ours.get(key)]
    parted = {key.split(": ")[0] for key, *values in found if SUCCESS in values and ABSENT not in values}
    return [(key, *values) for key, *values in found
            if ABSENT not in values or key.split(": ")[0] not in parted or key.endswith(": process")]


def report(name, faults):
    print("not ok" if faults else "ok", name)
    for fault in faults:
        print("#", fault)
    return not faults


def main(observer, stand_in):
    debian = subprocess.check_output([ROOT / "scripts/debian-dapl"], text=True).strip()
    libraries = {"LD_LIBRARY_PATH": os.path.dirname(glob.glob(f"{debian}/usr/lib/*/libdat2.so.2")[0])}
    entries = read_list()
    used = set()
    passed = True
    for adapter in ("lab-cma", "lab-scm", "lab-ucm"):
        # OFA dapl's UD CM cannot connect on RoCE.
        preload = {"LD_PRELOAD": os.path.abspath(stand_in)} if adapter == "lab-ucm" else {}
        theirs = observe(observer, adapter, preload | libraries)
        ours = observe(observer, adapter, preload)
        faults = []
        if "provider: DAT_PROVIDER_RELEASE" in theirs or "provider: DAT_PROVIDER_RELEASE" not in ours:
            faults.append("a run did not load the library that it was meant to")
        for key, value, own in differences(theirs, ours):
            seen = (f"{adapter} {key}", value, own)
            matches = {entry for entry in entries if all(map(fnmatchcase, seen, entry[1:]))}
            used |= matches
            # A wildcard never excuses the refusal of what OFA dapl takes.
            if not matches or (value == SUCCESS and all(entry[2] != value for entry in matches)):
                faults.append(" | ".join(seen))
        passed &= report(f"{adapter}: {len(ours)} observations differ only as listed", faults)

    unseen = [" | ".join(entry[1:]) for entry in entries if entry not in used]
    passed &= report("each listed difference is seen", unseen)
    manual = (ROOT / "docs/compatibility.md").read_text()
    untold = {entry[0] for entry in entries if f"\n| {entry[0]} |" not in manual}
    passed &= report("each is in the manual", sorted(untold))
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
