"""Compares our headers and libdat2 with Debian's. Usage: abi_test.py INCLUDE LIBDAT2 DEBIAN_DAPL_SCRIPT"""
import re
import sys
import unittest
from pathlib import Path

from interface import Interface, compile_text, run

# These do not compile, or name the wrong operation, in Debian's headers.
BROKEN_IN_DEBIAN = {
    "DAT_IA_FIELD_IA_MAX_DTO_PER_OP", "DAT_IA_HA_RELATED", "dat_ib_start_counter", "dat_ib_stop_counter",
    "dat_ib_collective_set_clock", "dat_ib_collective_read_clock", "dat_ib_collective_gatherv",
    "dat_ib_collective_alltoallv"}

PROBE = r"""
#include <typeinfo>
// A mangled name spells out the whole type: tags, qualifiers, array bounds and parameters.
#define TYPE(...) printf("%s: %s\n", #__VA_ARGS__, typeid(__VA_ARGS__*).name());
#define LAYOUT(t) printf("%s: %zu bytes, aligned to %zu\n", #t, sizeof(t), alignof(t));
#define MEMBER(t, m) printf("%s %s: at %zu, %zu bytes, %s\n", #t, #m, offsetof(t, m), sizeof(((t*)0)->m), \
                            typeid(&((t*)0)->m).name());
#define VALUE(v) printf("%s: %lld, %s\n", #v, (long long)(v), typeid(v).name());
int main() {
"""


def is_number(expansion):
    return re.search(r"\b\d", expansion) and "{" not in expansion


def without_decoration(expansion):
    """Drops what cannot change a call: spacing, parentheses, and casts of the two declared arguments."""
    expansion = re.sub(r"\(DAT_(?!IB_ADDR)\w*HANDLE\)|\(DAT_IB_OP\)|__extension__|[\s()]", "", expansion)
    return expansion.replace("constDAT_NAME_PTR", "constchar*").lstrip("*")


class DebianCompatibility(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.root = Path(run(DEBIAN_DAPL).strip())
        cls.debian = Interface(str(cls.root / "usr/include"))
        cls.ours = Interface(INCLUDE)
        macros = {name: p for name, p in cls.debian.macros.items() if name not in BROKEN_IN_DEBIAN}
        cls.constants = cls.debian.expand([name for name, p in macros.items() if p is None])
        cls.calls = [f"{name}({', '.join(f'a{i}' for i in range(len(p)))})"
                     for name, p in macros.items() if p]

    def probe(self):
        debian = self.debian
        numbers = [name for name, expansion in self.constants.items() if is_number(expansion)]
        lines = [f"TYPE({name}) LAYOUT({name})" for name in debian.types]
        lines += [f"MEMBER({owner}, {member})" for owner, member in debian.members]
        lines += [f"VALUE({name})" for name in debian.enumerators + numbers]
        lines += [f"TYPE(decltype({name}))" for name in debian.functions]
        lines += [f"VALUE({name}(~0U))" for name in ("DAT_GET_TYPE", "DAT_GET_SUBTYPE", "DAT_IS_WARNING")]
        return PROBE + "\n".join(lines) + "}\n"

    def test_every_type_offset_value_and_signature_is_the_same(self):
        theirs = self.debian.probe(self.probe())
        self.assertEqual(set(self.ours.probe(self.probe())) ^ set(theirs), set())
        # The names are found by patterns, which could silently match nothing.
        for kind in ("DAT_EVENT: ", "struct dat_provider handle_extendedop_func: ", "DCNT_EVD_WAIT: ",
                     "struct dat_cno_param proxy.fd: ", "DAT_EP_FIELD_ALL: ", "decltype(dat_evd_wait): "):
            self.assertTrue(any(line.startswith(kind) for line in theirs), kind)
        print(f"{len(theirs)} facts compared", file=sys.stderr)

    def test_every_header_and_macro_exists(self):
        headers = {path.name for path in (self.root / "usr/include/dat2").iterdir()}
        self.assertLessEqual(headers, {path.name for path in Path(INCLUDE, "dat2").iterdir()})
        self.assertEqual(self.debian.macros.keys() - self.ours.macros.keys(), set())

    def test_strings_and_aliases_are_the_same(self):
        theirs = {name: text for name, text in self.constants.items() if not re.search(r"\b\d|\{", text)}
        self.assertEqual(self.ours.expand(list(theirs)), theirs)

    def test_macros_make_the_same_calls(self):
        def calls(interface):
            return {use: without_decoration(text) for use, text in interface.expand(self.calls).items()
                    if "&" not in text}  # The masks of a status are compared by value.

        self.assertEqual(calls(self.ours), calls(self.debian))

    def test_library_exports_debians_symbols_and_all_that_is_declared(self):
        def exports(library):
            return set(re.findall(r" [^A] (\S+)", run("nm", "-D", "--defined-only", str(library))))

        theirs = exports(next(self.root.glob("usr/lib/*/libdat2.so.2")))
        declared = {f"{name}@@DAT_2.0" for name in self.debian.functions}
        private = {f"udapl_dat12_{name}@@UDAPL_PRIVATE" for name in ("open", "list")}
        self.assertEqual(exports(LIBRARY), theirs | declared | private)
        self.assertIn("[libdat2.so.2]", run("readelf", "-d", LIBRARY))


class Headers(unittest.TestCase):
    STRICT = ("-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror")
    DIALECTS = (("c", "-std=c99"), ("c++", "-std=c++11"), ("c++", "-std=c++20"))

    def test_each_stands_alone(self):
        for header in Path(INCLUDE).rglob("*.h"):
            with self.subTest(header.name):
                text = f"#include <{header.relative_to(INCLUDE)}>\ntypedef int not_empty;\n"
                compile_text(INCLUDE, "c", text, "-std=c99", *self.STRICT)

    def test_every_extension_macro_compiles_in_c_and_cpp(self):
        def argument(parameter):
            return "context" if parameter in ("cookie", "context") else "0"

        ours = Interface(INCLUDE)
        uses = [f"{name}({', '.join(map(argument, parameters))});"
                for name, parameters in ours.macros.items()
                if name.startswith("dat_ib") and parameters]
        self.assertIn("dat_ib_start_counter(0, 0);", uses)
        text = ours.includes + "void use(DAT_CONTEXT context, DAT_HANDLE handle) {" + "\n".join(uses) + """
            DAT_IA_HA_RELATED(handle, NULL, NULL);
            dat_cno_create(handle, DAT_OS_WAIT_PROXY_AGENT_NULL, NULL);
            dat_ia_query(handle, NULL, DAT_IA_FIELD_IA_MAX_DTO_PER_OP, NULL, 0, NULL); }"""
        for language, standard in self.DIALECTS:
            with self.subTest(standard):
                compile_text(INCLUDE, language, text, standard, *self.STRICT)


if __name__ == "__main__":
    INCLUDE, LIBRARY, DEBIAN_DAPL = (str(Path(path).absolute()) for path in sys.argv[1:4])
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
