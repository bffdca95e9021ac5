"""Makes a manual page for each call of DAT 2.0 from the comment above it, so that the text stands once.

Usage: make_pages.py INCLUDE_FOLDER [OUTPUT_FOLDER]. With no output folder it prints the pages' file names.

A page also gets the comments that stand alone in its section of the header, which say what its calls share,
and the definitions of the structures and enumerations that it takes or names, with those that they hold.
"""
from __future__ import annotations

import re
import sys
from dataclasses import dataclass
from pathlib import Path

COMMENT = r"/\*((?:(?!\*/).)*)\*/"
CALL = re.compile(rf"^{COMMENT}\n(DAT_RETURN (dats?_\w+)\(.*?\);|#define (dat_\w+)\(.*?\))", re.M | re.S)
FURTHER_MACRO = re.compile(r"(?:.*\\\n)*.*\n(#define (dat_\w+)\([^)]*\))")
LONE_COMMENT = re.compile(rf"(?<=\n\n){COMMENT}\n\n", re.S)
TYPE = re.compile(rf"^(?:{COMMENT}\n)?typedef (?:struct|enum|union) \w+ \{{[^\n]*?(?:\n.*?^)?\}} (\w+);",
                  re.M | re.S)
SECTION_RULE = re.compile(r"^/\* ---- .* ---- \*/$", re.M)


@dataclass
class Call:
    name: str
    header: str
    declaration: str
    text: str
    shared_text: list[str]
    neighbours: list[str]


def prose(comment: str) -> str:
    return " ".join(re.sub(r"\n \*", " ", comment).split())


def header_for(path: Path) -> str:
    if "ib_" in path.name:
        return "dat_ib_extensions.h"
    return "dat_registry.h" if path.name == "dat_registry.h" else "udat.h"


def calls_of(section: str, header: str) -> list[Call]:
    shared = [prose(comment) for comment in LONE_COMMENT.findall(section)]
    calls: list[Call] = []
    names: list[str] = []
    for match in CALL.finditer(section):
        text = prose(match[1])
        if text.startswith("The same"):
            model = next(call for call in reversed(calls) if not call.text.startswith("The same"))
            text = f"The same as {model.name}{text[len('The same'):]}"
        calls.append(Call(match[3] or match[4], header, match[2], text, shared, names))
        further = FURTHER_MACRO.match(section, match.end()) if match[4] else None
        if further:  # Two macros under one comment.
            calls.append(Call(further[2], header, further[1], text, shared, names))
    names.extend(call.name for call in calls)
    return calls


def escaped(text: str) -> str:
    return re.sub(r"^(?=[.'])", r"\\&", text.replace("\\", r"\e"), flags=re.M)


def paragraph(text: str, known: set[str]) -> str:
    """One sentence on each line, with references to other calls."""
    lines = []
    for sentence in re.split(r"(?<=\.) (?=[A-Za-z])", text):
        for part in re.split(r"(\bdats?_\w+\b[,.;:]?)", sentence):
            name = part.rstrip(",.;:")
            lines.append(f".Xr {name} 3 {part[len(name):]}" if name in known else escaped(part.strip()))
    return "\n".join(line.strip() for line in lines if line)


def literal(text: str) -> str:
    return f".Bd -literal\n{escaped(text)}\n.Ed"


def definitions(text: str, types: dict[str, str]) -> list[str]:
    """Of the types that the text names, then of those that their members have."""
    names: list[str] = []
    words = re.findall(r"\w+", text)
    for word in words:  # It grows meanwhile.
        if word in types and word != "DAT_BOOLEAN" and word not in names:
            names.append(word)
            words += re.findall(r"\w+", re.sub(COMMENT, "", types[word], flags=re.S))
    return [types[name] for name in names]


def page(call: Call, types: dict[str, str], common_errors: str, known: set[str], date: str) -> str:
    others = known - {call.name}
    summary = re.split(r"(?<=\w)[.;:](?: |$)", call.text)[0]
    taken = definitions(" ".join((call.declaration, call.text, *call.shared_text)), types)
    see_also = [f".Xr {name} 3 ," for name in sorted(call.neighbours) if name != call.name]
    return "\n".join((
        date, f".Dt {call.name.upper()} 3", ".Os",
        ".Sh NAME", f".Nm {call.name}", f".Nd {summary[0].lower()}{summary[1:]}",
        ".Sh SYNOPSIS", f".In dat2/{call.header}", literal(call.declaration),
        ".Pp", "Link with", ".Fl ldat2 .",
        ".Sh DESCRIPTION", "\n.Pp\n".join(paragraph(text, others) for text in (call.text, *call.shared_text)),
        *map(literal, taken),
        ".Sh RETURN VALUES", paragraph(common_errors, others),
        ".Sh SEE ALSO", *see_also, ".Xr dat 7", ""))


def main(include: Path, output: Path | None) -> None:
    headers = {path: path.read_text(encoding="utf-8") for path in sorted(include.rglob("*.h"))
               if path.name != "ib_collectives.h"}  # No provider here has collectives.
    calls = [call for path, text in headers.items() for section in SECTION_RULE.split(text)
             for call in calls_of(section, header_for(path))]
    if output is None:
        print(*(f"{call.name}.3" for call in calls))
        return
    types = {match[2]: match[0] for text in headers.values() for match in TYPE.finditer(text)}
    common_errors = prose(LONE_COMMENT.findall(headers[include / "dat2/udat.h"])[0])
    overview = Path(__file__).with_name("dat.7")
    date = overview.read_text(encoding="utf-8").splitlines()[0]
    for call in calls:
        text = page(call, types, common_errors, {call.name for call in calls}, date)
        (output / f"{call.name}.3").write_text(text, encoding="utf-8")
    sources = " ".join(str(path).replace(" ", "\\ ") for path in (*headers, overview))
    (output / "pages.d").write_text(f"{output / calls[0].name}.3: {sources}\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if len(sys.argv) > 2 else None)
