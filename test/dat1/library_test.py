"""libdat.so.1 as a file: its exports, its company in a process, and its cost.

Usage: library_test.py LIBDAT LIBDAT2 TEST_PROGRAM STUB_PROVIDER PLUGIN_12 PLUGIN_20 LINKED LINKED_REVERSED
"""
import collections
import itertools
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOFT = "ofa-v2-soft"
SCOPES = "RTLD_LOCAL", "RTLD_GLOBAL"


def run(*command, **environment):
    result = subprocess.run(command, capture_output=True, text=True, timeout=200,
                            env=os.environ | environment)
    if result.returncode != 0:
        raise AssertionError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


def in_new_process(*lines, **environment):
    run(sys.executable, "-c", "\n".join(("from ctypes import *", *lines)), **environment)


class Symbols(unittest.TestCase):
    def test_there_are_73_exports_and_a_test_calls_each(self):
        exports = set(re.findall(r" T (\S+)", run("nm", "-D", "--defined-only", LIBDAT)))
        called = re.findall(r" U (\w+)@DAT_1\.2", run("nm", "-D", TEST_PROGRAM))
        self.assertEqual(exports, {f"{name}@@DAT_1.2" for name in called})
        self.assertEqual(len(exports), 73)
        self.assertIn("[libdat.so.1]", run("readelf", "-d", LIBDAT))

    def test_nothing_is_imported_that_could_allocate_or_lock(self):
        imports = set(re.findall(r" U (\w+)", run("nm", "-D", LIBDAT)))
        self.assertEqual(imports - {"memcpy", "memset", "__stack_chk_fail", "__stack_chk_guard"},
                         {"dlvsym", "udapl_dat12_open", "udapl_dat12_list"})


class BothLibraries(unittest.TestCase):
    def test_linked_in_either_order(self):
        for program in LINKED, LINKED_REVERSED:
            run(program, SOFT)

    def test_plugins_loaded_in_either_order_and_scope(self):
        plugins = (PLUGIN_12, "use_dat12"), (PLUGIN_20, "use_dat20")
        for order, scope in itertools.product(itertools.permutations(plugins), SCOPES):
            in_new_process(*(f"assert CDLL('{path}', {scope}).{use}(b'{SOFT}') == 0"
                             for path, use in order * 2))

    def test_looked_up_by_name_in_each_library(self):
        libraries = ("libdat.so.1", "1, 2", 0x80060024), ("libdat2.so.2", "2, 0", 0x80060025)
        for order, scope in itertools.product(itertools.permutations(libraries), SCOPES):
            in_new_process(*(f"""
library, evd, ia = CDLL('{name}', {scope}), c_void_p(), c_void_p()
assert library.dat_ia_openv(b'{SOFT}', 8, byref(evd), byref(ia), {version}, 0) == 0
assert library.dat_registry_list_providers(0, byref(c_int()), None) & 0xffffffff == {bad_first_argument}
assert library.dat_ia_close(ia, 0) == 0""" for name, version, bad_first_argument in order * 2))

    def test_a_provider_whose_imports_have_no_version_registers_through_libdat(self):
        with tempfile.NamedTemporaryFile("w") as conf:
            print(f'a u2.0 nonthreadsafe default "{STUB}" dapl.2.0 "dev 1" ""', file=conf, flush=True)
            in_new_process("library, ia = CDLL('libdat.so.1', RTLD_GLOBAL), c_void_p()",
                           "assert library.dat_ia_openv(b'a', 8, byref(c_void_p()), byref(ia), 1, 2, 0) == 0",
                           "assert library.dat_ia_close(ia, 0) == 0", DAT_OVERRIDE=conf.name)


class Cost(unittest.TestCase):
    @staticmethod
    def added_instructions(test):
        """For each call, what it costs on average beyond its namesake in libdat2, which is what it calls."""
        with tempfile.NamedTemporaryFile("r") as profile:
            run("valgrind", "-q", "--tool=callgrind", "--compress-strings=no",
                f"--callgrind-out-file={profile.name}", TEST_PROGRAM, f"--gtest_filter={test}",
                DAT_TEST_ADAPTERS=SOFT, LD_BIND_NOW="1")
            lines = profile.read().splitlines()
        calls, cost, place = collections.Counter(), collections.Counter(), {}
        for line, following in zip(lines, lines[1:]):
            key, _, value = line.partition("=")
            place[key] = value
            if key == "calls":
                callee = Path(place.pop("cob", place["ob"])).name, place["cfn"]
                calls[callee] += int(value.split()[0])
                cost[callee] += int(following.split()[1])
        old, new = (Path(path).resolve().name for path in (LIBDAT, LIBDAT2))
        return {name: (cost[old, name] - cost[new, name]) / count
                for (library, name), count in calls.items() if library == old}

    def test_a_post_or_dequeue_adds_at_most_40_instructions(self):
        added = self.added_instructions("*RoundAfterRound*")
        names = [f"dat_ep_post_{kind}" for kind in ("recv", "send", "rdma_write", "rdma_read")]
        figures = {name: added[name] for name in names + ["dat_evd_dequeue"]}
        figures["an empty dequeue"] = self.added_instructions("*EmptyQueueGives*")["dat_evd_dequeue"]
        print(figures, file=sys.stderr)
        for name, instructions in figures.items():
            self.assertTrue(0 < instructions <= 40, f"{name} adds {instructions}")


if __name__ == "__main__":
    LIBDAT, LIBDAT2, TEST_PROGRAM, STUB, PLUGIN_12, PLUGIN_20, LINKED, LINKED_REVERSED = map(os.path.abspath,
                                                                                             sys.argv[1:9])
    unittest.main(argv=sys.argv[:1] + sys.argv[9:])
