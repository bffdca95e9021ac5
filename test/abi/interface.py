"""Reads every name that a set of DAT headers declares."""
import os
import re
import shlex
import subprocess
import tempfile

HEADERS = {"dat2": ("udat.h", "dat_registry.h", "dat_ib_extensions.h"), "dat": ("udat.h", "dat_registry.h")}
BODY = r"\{((?:[^{}]|\{[^{}]*\})*)\}"


def run(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise AssertionError(f"{shlex.join(command)} failed:\n{result.stderr[:4000]}")
    return result.stdout


def compile_text(include, language, text, *options):
    compiler = os.environ.get("CXX", "c++") if language == "c++" else os.environ.get("CC", "cc")
    return run(*shlex.split(compiler), "-I", include, "-x", language, "-", *options, text=text)


def members(body):
    """The members of a structure, as offsetof takes them."""
    found = []
    for inner, name in re.findall(r"union ?\{([^{}]*)\} ?(\w*) ?;", body):
        found += [f"{name}.{member}".lstrip(".") for member in members(inner)]
    return found + re.findall(r"(\w+) ?(?:\[\w+\])* ?;", re.sub(r"union ?\{[^{}]*\} ?\w* ?;", "", body))


class Interface:
    def __init__(self, include, folder="dat2"):
        self.include = include
        self.folder = folder
        # Debian's headers need the first of these, and make up their own UINT64_C without the second.
        self.includes = "#include <netinet/in.h>\n#include <stdint.h>\n"
        self.includes += "".join(f"#include <{folder}/{name}>\n" for name in HEADERS[folder])
        self.macros = {}  # Name to its parameters; None if it takes none.
        code = self._preprocess()
        self.enumerators = [item.split()[0] for body in re.findall(r"enum \w+ ?" + BODY, code)
                            for item in body.split(",") if item.strip()]
        self.members = [(f"{kind} {tag}", member)
                        for kind, tag, body in re.findall(r"(struct|union) (\w+) ?" + BODY, code)
                        for member in members(body)]
        flat = re.sub(BODY, " ", code)
        self.types = [re.search(r"\( ?\* ?(\w+) ?\)|(\w+) ?$", text).group(0).strip("(*) ")
                      for text in re.findall(r"typedef ([^;]*);", flat)]
        self.functions = re.findall(r"(?<!__inline__ )DAT_RETURN (dats?_\w+) ?\(", flat)

    def _preprocess(self):
        """The code of the DAT headers alone, on one line. Collects their macros."""
        ours, code = False, []
        for line in compile_text(self.include, "c", self.includes, "-E", "-dD").splitlines():
            if marker := re.match(r'# \d+ "(.*)"', line):
                ours = marker[1].startswith(f"{self.include}/{self.folder}/")
            elif ours and (macro := re.match(r"#define (\w+)(?:\((.*?)\))?", line)):
                self.macros[macro[1]] = macro[2] and macro[2].replace(" ", "").split(",")
            elif ours and not line.startswith("#"):
                code.append(line)
        return re.sub(r"\s+", " ", " ".join(code))

    def probe(self, program):
        """The lines that a C++ program prints when it is built on these headers."""
        with tempfile.TemporaryDirectory() as folder:
            compile_text(self.include, "c++", self.includes + program, "-w", "-o", f"{folder}/probe")
            return run(f"{folder}/probe").splitlines()

    def expand(self, uses):
        """What the preprocessor makes of each use of a macro."""
        text = self.includes + "".join(f"@ {use}\n" for use in uses)
        expansions = compile_text(self.include, "c", text, "-E", "-P").split("@")[1:]
        return dict(zip(uses, (" ".join(expansion.split()) for expansion in expansions)))
