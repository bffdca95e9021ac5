"""Checks that the table in docs/configuration.md is the code's, and that the code reads nothing else.

Usage: settings_doc.py DATINFO SOURCE_ROOT [--write]
"""
import json
import re
import subprocess
import sys
from pathlib import Path

HEADER = "| Variable | Read by | Default | Range | Meaning |\n|---|---|---|---|---|\n"
LIBRARY_FOLDERS = ("dat", "dapl", "openib", "openib_scm", "openib_ucm", "soft")


def table(settings):
    rows = []
    for row in sorted(settings, key=lambda row: row["kind"] == "ignored"):
        default = "unset" if row["default"] is None else row["default"]
        if row["kind"] == "ignored":
            default = "ignored"
        bounded = row["kind"] == "number" and row["maximum"] < 2**31 - 1
        limits = f"{row['minimum']} to {row['maximum']}" if bounded else ""
        meaning = row["help"].replace("|", r"\|")
        rows.append(f"| `{row['name']}` | {row['scope']} | {default} | {limits} | {meaning} |\n")
    return HEADER + "".join(rows)


def sources(root, folders):
    return [path for folder in folders for path in (root / folder).rglob("*")
            if path.suffix in (".cpp", ".h") and path.name != "settings_table.h"]


def mismatches(root, settings):
    """Variables that the libraries name but the table lacks, and rows that nothing names."""
    named = {name for path in sources(root, LIBRARY_FOLDERS)
             for name in re.findall(r'"(DAPL_[A-Z0-9_]+|DAT_DBG_\w+|DAT_OVERRIDE)"', path.read_text())}
    listed = {row["name"] for row in settings}
    return ([f"{name} is missing from the settings table" for name in named - listed]
            + [f"{row['name']} is in the settings table, but nothing reads it" for row in settings
               if row["kind"] != "ignored" and row["name"] not in named])


def main(datinfo, root, *options):
    settings = json.loads(subprocess.check_output([Path(datinfo).absolute(), "--env", "--json"]))["settings"]
    page = Path(root, "docs/configuration.md")
    text = page.read_text()
    fresh, tables = re.subn(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table(settings), text)
    if "--write" in options:
        page.write_text(fresh)
        return None
    faults = mismatches(Path(root), settings)
    if tables != 1 or fresh != text:
        faults.append("docs/configuration.md is out of date; run: ninja -C build update-settings-doc")
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
