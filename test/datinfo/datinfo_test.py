"""datinfo as its users run it.

Usage: datinfo_test.py DATINFO STUB_PROVIDER EMPTY_READS LOSSY_PATH DATPERF [CASE...]
"""
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

STEPS = ["connect", "send", "rdma_write", "rdma_read", "rdma_write_immediate", "fetch_and_add",
         "compare_and_swap", "disconnect"]
STEPS_BETWEEN_HOSTS = ["address", "route", "connect", "small_message", "large_message"]
QUALIFIER = str(20000 + os.getpid() % 10000)  # Below the ports that the kernel hands out.


def entry(name, library, parameters="lo 0", api="u2.0"):
    return f'{name} {api} nonthreadsafe default "{library}" dapl.2.0 "{parameters}" ""\n'


SOFT = entry("soft", "libdaplsoft.so.2")


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = dict(os.environ)

    def use_conf(self, text):
        (self.folder / "dat.conf").write_text(text)
        self.environment["DAT_OVERRIDE"] = str(self.folder / "dat.conf")

    def run_datinfo(self, status, *arguments, wrapper=()):
        result = subprocess.run([*wrapper, DATINFO, *arguments], env=self.environment, capture_output=True,
                                text=True, timeout=200)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout if status != 2 else result.stderr

    def report(self, status, *arguments):
        return json.loads(self.run_datinfo(status, "--json", *arguments))

    def expect_full_check(self, name):
        self.assertEqual(self.report(0, "--check", name)["checks"], dict.fromkeys(STEPS, "ok"))

    def check_between_hosts(self, name, status):
        """The reports of the listener and of the caller, which runs the command that the listener prints."""
        listen = [DATINFO, "--json", "--check", name, "--listen", "--qualifier", QUALIFIER]
        with subprocess.Popen(listen, env=self.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True) as listener:
            try:
                caller = self.report(status, *listener.stderr.readline().split("for: datinfo")[1].split())
                self.assertEqual(listener.wait(200), status)
                return json.load(listener.stdout), caller
            finally:
                listener.kill()

    def expect_hosts_to_reach_each_other(self, name):
        listener, caller = self.check_between_hosts(name, 0)
        self.assertEqual(listener["checks"], dict.fromkeys(STEPS_BETWEEN_HOSTS[2:], "ok"))
        self.assertEqual(caller["checks"], dict.fromkeys(STEPS_BETWEEN_HOSTS, "ok"))
        return caller

    def expect_faults_of_a_lossy_path(self, name, small, large):
        for lost_from, fault in ("1", small), ("1000", large):
            self.environment.update(LD_PRELOAD=LOSSY_PATH, LOST_FROM=lost_from)
            for report in self.check_between_hosts(name, 1):
                self.assertTrue(report["cause"].startswith(fault), report)


class HostCase(Case):
    """Sees no RDMA port but those it makes up."""

    def setUp(self):
        super().setUp()
        self.environment["SYSFS_PATH"] = str(self.folder)

    def add_device(self, device, files):
        for name, text in files.items():
            path = self.folder / "class/infiniband" / device / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")


class Usage(HostCase):
    def test_help_and_version(self):
        self.assertIn("Exit status", self.run_datinfo(0, "--help"))
        self.assertRegex(self.run_datinfo(0, "--version"), r"^datinfo \d+\.\d+")

    def test_bad_usage_is_named(self):
        for arguments, word in ((["--cheque"], "--cheque"), (["--check"], "--check"), (["a", "b"], "b"),
                                (["--env", "--conf"], "only one"), (["--timeout", "0"], "--timeout")):
            self.assertIn(word, self.run_datinfo(2, *arguments))

    def test_settings_show_default_and_value_and_misspellings(self):
        self.environment.update(DAPL_DBG_TYPE="0x20", DAPL_DBG_TYEP="1")
        text = self.run_datinfo(0, "--env")
        self.assertIn("DAPL_DBG_TYPE=0x20 (default 3;", text)
        self.assertIn("DAPL_DBG_TYEP is set, but is not a setting", text)

    def test_json_is_valid_whatever_the_bytes(self):
        self.environment["DAT_OVERRIDE"] = 'a"\\\n\x01é\udcff\udce2\udc82'
        rows = {row["name"]: row for row in self.report(0, "--env")["settings"]}
        self.assertEqual(rows["DAT_OVERRIDE"]["value"], 'a"\\\n\x01é' + "\ufffd" * 2)


class Entries(HostCase):
    def test_each_failure_has_its_cause_and_remedy_and_spares_the_rest(self):
        self.use_conf(entry("crashes", STUB, "crash") + entry("missing", "libnowhere.so.2")
                      + entry("old", STUB, api="u1.2") + entry("terse", STUB, "absent"))
        entries = self.report(1)["entries"]
        causes = ("crashed (Aborted)", "libnowhere.so.2 does not load", "is for DAT 1.2", "an address")
        self.assertEqual(len(entries), len(causes))
        for found, cause in zip(entries, causes):
            self.assertIn(cause, found["cause"])
            self.assertTrue(found["remedy"])

    def test_a_hanging_provider_is_given_up(self):
        self.use_conf(entry("hangs", STUB, "hang"))
        self.assertIn("hung for 0.2 s", self.run_datinfo(1, "--timeout", "0.2"))

    def test_entries_with_one_cause_share_a_line_unless_verbose(self):
        self.use_conf("".join(entry(f"n{i}", "libnowhere.so.2") for i in range(40)))
        self.assertIn("n0 and 39 more  not usable: library libnowhere.so.2", self.run_datinfo(1))
        self.assertEqual(self.run_datinfo(1, "--verbose").count("not usable"), 40)

    def test_a_bad_override_is_named(self):
        self.environment["DAT_OVERRIDE"] = "/no/such/file"
        self.assertIn("/no/such/file (DAT_OVERRIDE): cannot read the file", self.run_datinfo(1))

    def test_an_unknown_name_is_not_usable(self):
        self.use_conf(SOFT)
        self.assertIn("has no entry of that name", self.run_datinfo(1, "sfot"))
        self.assertEqual(self.report(1, "--check", "sfot")["status"],
                         "DAT_PROVIDER_NOT_FOUND/DAT_NAME_NOT_REGISTERED")


class Software(HostCase):
    def test_a_host_without_hardware_is_healthy_and_absent_devices_fold(self):
        self.use_conf("".join(entry(f"n{i}", "libdaplsoft.so.2", f"nosuch{i} 0") for i in range(3)) + SOFT)
        text = self.run_datinfo(0)
        self.assertIn(f"{self.folder}/dat.conf (from DAT_OVERRIDE)", text)
        self.assertRegex(text, r"\nsoft +usable, address 127\.0\.0\.1\nn0 and 2 more  no such device")

    def test_entries_for_dat_12_are_tried_and_marked(self):
        self.use_conf(entry("old", "libdaplsoft.so.2", api="u1.2") + SOFT)
        self.assertRegex(self.run_datinfo(0), r"\nold +usable by DAT 1.2 programs, .*\nsoft +usable, ")
        self.assertEqual([found["dat12_only"] for found in self.report(0)["entries"]], [True, False])
        self.expect_full_check("old")

    def test_another_libdat2_on_the_path_is_named_and_blamed(self):
        self.use_conf(entry("a", "libnowhere.so.2"))
        ours = self.report(1)["library"]
        self.assertIn(f"Library:       {ours}\n", self.run_datinfo(1))
        root = subprocess.check_output(Path(__file__).parents[2] / "scripts/debian-dapl", text=True).strip()
        debians = next(Path(root).glob("usr/lib/*/libdat2.so.2"))
        self.environment["LD_LIBRARY_PATH"] = str(debians.parent)
        report = self.report(1, "a")
        self.assertEqual(report["library"], str(debians))
        self.assertIn(f"{debians} is not the libdat2 that came with datinfo", report["cause"])

    def test_a_bad_line_degrades(self):
        self.use_conf("oops\n" + SOFT)
        self.assertIn("dat.conf:1: expected 8 fields", self.run_datinfo(3))

    def test_hardware_that_no_entry_reaches_degrades(self):
        self.use_conf(SOFT)
        self.add_device("mlx9_0", {"ports/1/state": "1: DOWN", "ports/1/link_layer": "InfiniBand"})
        self.assertIn("mlx9_0 1, InfiniBand, DOWN", self.run_datinfo(3))

    def test_attributes_are_typed(self):
        self.use_conf(SOFT)
        report = self.report(0, "soft")
        self.assertEqual(report["adapter"]["address"], "127.0.0.1")
        self.assertEqual(report["provider"]["dapl_version_major"], 2)
        self.assertIs(report["provider"]["srq_supported"], True)
        self.assertEqual(report["named"]["DAT_THREAD_SAFE"], "TRUE")
        self.assertIs(report["provider"]["is_thread_safe"], True)
        self.assertRegex(self.run_datinfo(0, "soft"), "srq_watermarks_supported +low, soft high, hard high\n")

    def test_check_verifies_every_transfer(self):
        self.use_conf(SOFT + entry("tcp", "libdaplsoft.so.2", "lo 0 tcp"))
        self.expect_full_check("soft")
        self.expect_full_check("tcp")

    def test_check_shows_the_path_taken(self):
        self.use_conf(SOFT + entry("tcp", "libdaplsoft.so.2", "lo 0 tcp"))
        self.assertRegex(self.run_datinfo(0, "--check", "soft"), r"path:\n +channel +shared memory")
        self.assertEqual(self.report(0, "--check", "tcp")["path"]["channel"],
                         "TCP (the entry in dat.conf says tcp)")

    def test_check_notices_data_that_did_not_move(self):
        self.use_conf(SOFT)
        self.environment["LD_PRELOAD"] = EMPTY_READS
        report = self.report(1, "--check", "soft")
        self.assertEqual(list(report["checks"].items())[-2:], [("rdma_write", "ok"), ("rdma_read", "failed")])
        self.assertIn("the data is wrong", report["cause"])

    def test_conf_covers_each_kind_of_port_and_enables_only_what_works(self):
        self.add_device("ib9", {"ports/1/state": "4: ACTIVE", "ports/2/state": "4: ACTIVE",
                                "device/net/ipoib9/dev_port": "1"})
        self.add_device("roce9", {"ports/1/gid_attrs/ndevs/0": "en9", "ports/1/gid_attrs/ndevs/1": "en9"})
        self.add_device("warp9", {"node_type": "4: RNIC", "ports/1/gid_attrs/ndevs/0": "iw9"})
        self.assertEqual([found["name"][len("ofa-v2-"):] for found in self.report(0, "--conf")["entries"]],
                         ["auto", "ipoib9", "en9", "iw9", "ib9-1s", "ib9-2s", "roce9-1s", "ib9-1u", "ib9-2u",
                          "roce9-1u", "soft", "soft-tcp", "soft-lan"])
        self.use_conf(self.run_datinfo(0, "--conf"))
        shutil.rmtree(self.folder / "class")
        found = [(found["name"], found["usable"]) for found in self.report(0)["entries"]]
        self.assertEqual(found[:2], [("ofa-v2-soft", True), ("ofa-v2-soft-tcp", True)])
        self.assertIn(found[2:], ([("ofa-v2-soft-lan", True)], []))  # This machine may have no network.


class TwoHosts(HostCase):
    """Both are this one."""

    def setUp(self):
        super().setUp()
        self.use_conf(entry("tcp", "libdaplsoft.so.2", "lo 0 tcp"))

    def test_a_good_path_passes_on_both(self):
        self.expect_hosts_to_reach_each_other("tcp")

    def test_both_are_told_what_is_lost(self):
        self.expect_faults_of_a_lossy_path("tcp", small="route: ", large="MTU: ")

    def test_a_wrong_address_is_named(self):
        for peer, cause in (("192.0.2.1", "address: the entry is on loopback here"),
                            ("127.0.0.1", "address: 127.0.0.1 is this host's own, and nobody listens")):
            report = self.report(1, "--check", "tcp", "--peer", peer, "--qualifier", QUALIFIER)
            self.assertIn(cause, report["cause"])

    def test_the_options_need_a_check_and_exclude_each_other(self):
        self.assertIn("--check", self.run_datinfo(2, "--listen"))
        self.assertIn("excludes", self.run_datinfo(2, "--check", "tcp", "--listen", "--peer", "127.0.0.1"))


class RunningProcess(HostCase):
    """The two ends of a datperf that goes on until it is killed."""

    def start(self, *command):
        process = subprocess.Popen(command, env=self.environment, text=True, stdout=subprocess.PIPE,
                                   stderr=subprocess.STDOUT)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def setUp(self):
        super().setUp()
        self.name = "soft\u00e9\\"
        self.use_conf(entry('"soft\u00e9\\\\"', "libdaplsoft.so.2"))
        self.server = self.start(DATPERF, self.name, "--listen", "127.0.0.1", "--port", "0")
        port = self.server.stdout.readline().split()[-1]
        self.client = self.start(DATPERF, self.name, "--connect", "127.0.0.1", "--port", port,
                                 "-t", "latency", "-o", "send", "-s", "8", "--time", "600")
        self.pid = ("--pid", str(self.client.pid))
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline and " sends (" not in subprocess.run(
                [DATINFO, *self.pid], capture_output=True, text=True).stdout:
            time.sleep(0.05)

    def test_watching_gives_one_line_of_json_for_each_report_until_the_process_ends(self):
        watcher = self.start(DATINFO, *self.pid, "--json", "--watch", "0.25")
        reports = []
        while len(reports) < 2 or not reports[-1]["operations_per_second"]:
            (adapter,) = json.loads(watcher.stdout.readline())["adapters"]
            reports.append(adapter)
        self.assertEqual(adapter["name"], self.name)
        self.assertGreater(adapter["sends"]["operations"], reports[0]["sends"]["operations"])
        (endpoint,) = adapter["endpoints"]
        self.assertEqual((endpoint["state"], endpoint["peer_pid"]), ("Connected", self.server.pid))
        self.client.kill()
        self.assertRegex(watcher.communicate(timeout=60)[0], f"datinfo: process {self.client.pid} ")

    def test_a_stopped_peer_comes_first_and_a_stopped_process_is_named(self):
        self.server.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.server.pid, os.WSTOPPED)
        self.assertRegex(self.run_datinfo(3, *self.pid).splitlines()[1],
                         f"^  ! endpoint 0x.* pid {self.server.pid}: the peer is stopped")
        self.assertFalse(self.report(3, *self.pid)["healthy"])
        asked = self.start(DATINFO, "--pid", str(self.server.pid))
        self.assertIn("is stopped", asked.communicate(timeout=60)[0])
        self.assertEqual(asked.returncode, 1)

    def test_a_process_without_an_adapter_and_bad_usage_are_named(self):
        for pid, cause in (os.getpid(), "has no adapter open"), (2 ** 31 - 1, "does not exist"):
            self.assertIn(cause, self.start(DATINFO, "--pid", str(pid)).communicate(timeout=60)[0])
        for arguments in (["--pid", "0"], ["--pid", "x"], ["--watch"], [*self.pid, "--watch", "0"],
                          [*self.pid, "--env"]):
            self.assertIn("--", self.run_datinfo(2, *arguments))


class Lab(Case):
    """On soft-RoCE: rxe0, on the interface lab0."""

    def test_conf_gives_entries_that_all_pass_their_check(self):
        self.use_conf(self.run_datinfo(0, "--conf"))
        entries = self.report(0)["entries"]
        self.assertEqual((entries[-1]["name"], entries[-1]["address"]),
                         ("ofa-v2-soft-lan", entries[0]["address"]))
        names = [found["name"] for found in entries[:-3]]
        self.assertEqual(names, ["ofa-v2-auto", "ofa-v2-lab0", "ofa-v2-rxe0-1s", "ofa-v2-rxe0-1u"])
        for name in names[1:]:
            self.expect_full_check(name)

    def test_two_hosts_check_each_other_on_an_address_that_is_not_ip(self):
        self.assertEqual(self.expect_hosts_to_reach_each_other("lab-ucm")["path"]["device"], "rxe0")

    def test_what_is_lost_tells_a_gid_from_an_mtu(self):
        self.expect_faults_of_a_lossy_path("lab-cma", small="GID: ", large="MTU: ")

    def test_a_missing_route_is_named(self):
        subprocess.run(["ip", "route", "add", "unreachable", "198.51.100.0/24"], check=True)
        report = self.report(1, "--check", "lab-cma", "--peer", "198.51.100.1")
        self.assertIn("route: this host has none", report["cause"])

    def use_no_conf(self):
        self.assertIn("LAB_GUEST", os.environ, "this replaces the machine's own files")
        del self.environment["DAT_OVERRIDE"]
        for place in "/etc", "/etc/rdma", "/usr/local/etc", "/etc/rdma/compat-dapl":
            Path(place, "dat.conf").unlink(missing_ok=True)

    def install_conf(self, place, text):
        path = Path(place, "dat.conf")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self.addCleanup(path.unlink)

    def test_the_file_in_etc_comes_before_the_one_in_etc_rdma(self):
        self.use_no_conf()
        for place in "/etc/rdma", "/etc":
            self.install_conf(place, entry(place, "libdaploscm.so.2", "rxe0 1"))
            self.assertEqual([found["name"] for found in self.report(0)["entries"]], [place])

    def test_red_hats_file_for_dat_12_is_read_too_and_its_lines_come_first(self):
        self.use_no_conf()
        self.install_conf("/etc", entry("OpenIB-cma", "libdaplcma.so.1", "ib0 0", api="u1.2"))
        self.install_conf("/etc/rdma/compat-dapl", entry("OpenIB-cma", "libdaplcma.so.1", "lab0 0", "u1.2"))
        self.assertEqual(self.report(0)["dat12_conf"], "/etc/rdma/compat-dapl/dat.conf")
        self.expect_full_check("OpenIB-cma")

    def test_an_absent_device_is_told_from_those_present(self):
        self.use_conf(entry("a", "libdaploscm.so.2", "mlx4_0 1"))
        self.assertRegex(self.run_datinfo(1, "a"), "mlx4_0(.|\n)*rxe0")

    def test_a_low_locked_memory_limit_is_named(self):
        limited = ("prlimit", "--memlock=524288", "setpriv", "--bounding-set=-ipc_lock")
        self.assertIn("limit of 512 KiB is too low", self.run_datinfo(1, "lab-cma", wrapper=limited))

    def test_an_interface_without_an_address_is_named(self):
        subprocess.run(["ip", "link", "add", "bare0", "type", "dummy"], check=True)
        self.use_conf(entry("a", "libdaplofa.so.2", "bare0 0"))
        self.assertRegex(self.run_datinfo(1), r'"bare0" has no IP address\n +remedy: ')

    def test_with_the_link_down_the_port_is_named(self):
        subprocess.run(["ip", "link", "set", "lab0", "down"], check=True)
        self.addCleanup(subprocess.run, ["ip", "link", "set", "lab0", "up"], check=True)
        report = self.report(1, "lab-scm")
        self.assertEqual(report["status"], "DAT_INVALID_ADDRESS/DAT_INVALID_ADDRESS_UNREACHABLE")
        self.assertIn("rxe0", report["cause"])


if __name__ == "__main__":
    DATINFO, STUB, EMPTY_READS, LOSSY_PATH, DATPERF = map(os.path.abspath, sys.argv[1:6])
    unittest.main(argv=sys.argv[:1] + sys.argv[6:])
