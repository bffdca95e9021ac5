"""libdat2 as a file on a system.

Usage: library_test.py SOURCE_ROOT LIBDAT2 STUB_PROVIDER PLUGIN_HOST FAILING_MALLOC SOFTWARE_PROVIDER
"""
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    if result.returncode != 0:
        raise AssertionError(f"{command} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout


class Library(unittest.TestCase):
    """Each test has a copy of libdat2, with a provider beside it, where the dynamic linker does not look."""

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        shutil.copy(LIBRARY, self.folder / "libdat2.so.2")
        shutil.copy(STUB, self.folder / "libbeside.so.2")
        self.conf = self.folder / "dat.conf"
        self.conf.write_text('a u2.0 nonthreadsafe default libbeside.so.2 dapl.2.0 "dev 1" ""\n')

    def host(self, scenario, *wrapper, **environment):
        environment.update(DAT_OVERRIDE=str(self.conf), DAPL_DBG_TYPE="1")
        output = run(*wrapper, HOST, "./libdat2.so.2", "a", scenario, cwd=self.folder, env=environment)
        self.assertEqual(output, "")

    def test_loaded_privately_it_finds_a_provider_beside_it_that_does_not_link_to_it(self):
        self.assertNotIn("libdat2", run("readelf", "-d", STUB))
        self.host("cycle")

    def test_exit_with_adapters_open_and_threads_calling_is_clean(self):
        self.host("exit")

    def test_lack_of_memory_is_insufficient_resources_and_passes(self):
        self.host("starve", LD_PRELOAD=FAILING_MALLOC)

    def test_the_software_provider_survives_the_same(self):
        shutil.copy(SOFT, self.folder / "libbeside.so.2")
        self.conf.write_text(self.conf.read_text().replace("dev 1", "lo 0"))
        self.host("cycle")
        self.host("exit")
        self.host("starve", LD_PRELOAD=FAILING_MALLOC)

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_nothing_leaks_whether_or_not_it_is_called(self):
        for scenario in ("idle", "cycle"):
            self.host(scenario, shutil.which("valgrind"), "-q", "--leak-check=full", "--error-exitcode=9",
                      "--undef-value-errors=no")

    @unittest.skipUnless(shutil.which("valgrind"), "needs valgrind")
    def test_the_cost_of_reading_dat_conf_is_linear_in_its_entries(self):
        def instructions(entries):
            others = "".join(f"entry-{i} u2.0 threadsafe default l d.2.0 a b\n" for i in range(entries))
            self.conf.write_text(others + first)
            self.host("cycle", shutil.which("valgrind"), "-q", "--tool=callgrind", "--callgrind-out-file=out")
            return int(re.search(r"^summary: (\d+)", (self.folder / "out").read_text(), re.M)[1])

        first = self.conf.read_text()
        base, small, large = map(instructions, (0, 500, 4000))
        self.assertLess(large - base, 10 * (small - base))


class ShippedConf(unittest.TestCase):
    def test_has_debians_lines_to_the_letter_and_in_order_but_for_xeon_phi(self):
        def entries(path):
            return [line for line in path.read_text().splitlines() if line.startswith("ofa-")]

        debian = Path(run(SOURCE / "scripts/debian-dapl").strip(), "etc/dat.conf")
        expected = [line for line in entries(debian) if not re.search("mcm|scif|mic0", line)]
        ours = [line for line in entries(SOURCE / "dat.conf") if not re.match("ofa-v2-(auto|soft)", line)]
        self.assertEqual(ours, expected)


if __name__ == "__main__":
    SOURCE, LIBRARY, STUB, HOST, FAILING_MALLOC, SOFT = (Path(path).absolute() for path in sys.argv[1:7])
    unittest.main(argv=sys.argv[:1] + sys.argv[7:])
