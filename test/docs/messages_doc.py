"""Checks that each message in docs/troubleshooting.md is one that the code prints.

Usage: messages_doc.py SOURCE_ROOT
"""
import re
import sys
from pathlib import Path

from settings_doc import LIBRARY_FOLDERS, sources


def main(root):
    code = "".join(path.read_text() for path in sources(Path(root), (*LIBRARY_FOLDERS, "tools/datinfo")))
    code = re.sub(r'"\s*\n\s*"', "", code)  # Joins literals that continue on the next line.
    first_cells = re.findall(r"^\| (`.*?) \|", Path(root, "docs/troubleshooting.md").read_text(), re.M)
    messages = re.findall("`(.*?)`", "".join(first_cells))
    if not messages:
        return "docs/troubleshooting.md quotes no messages"
    return "\n".join(f"docs/troubleshooting.md quotes a message that nothing prints: {message}"
                     for message in messages
                     if not re.search(".*".join(map(re.escape, message.split("…"))), code)) or None


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
