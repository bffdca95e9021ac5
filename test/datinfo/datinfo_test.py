"""datinfo as its users run it.

Usage: datinfo_test.py DATINFO STUB_PROVIDER EMPTY_READS LOSSY_PATH DATPERF [CASE...]
"""
import json
import os
import re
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
        self.assertIn("DAPL_DBG_TYEP is set, but is not a setting; did you mean DAPL_DBG_TYPE?", text)

    def test_no_variable_of_ofa_dapl_or_of_an_earlier_release_is_called_misspelt(self):
        root = subprocess.check_output(Path(__file__).parents[2] / "scripts/debian-dapl", text=True).strip()
        names = {name.decode() for library in Path(root).glob("usr/lib/*/libda*.so.2")
                 for name in re.findall(rb"\0((?:DAPL|DAT_DBG)_[A-Z_]+)(?=\0)", library.read_bytes())}
        self.assertIn("DAPL_NETWORK_TRESHOLD", names)
        names |= {"DAPL_SOFT_CROSS_COPY", "DAPL_STATUS_AT_CLOSE", "DAT_TEST_PATIENCE"}
        self.environment.update(dict.fromkeys(names, "1"), DAPL_NOTHING_LIKE_IT="1")
        self.assertEqual(self.report(0, "--env")["unknown"], ["DAPL_NOTHING_LIKE_IT"])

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

    def test_check_warns_of_a_misspelt_variable_and_passes(self):
        self.use_conf(SOFT)
        self.environment["DAPL_SOFT_SILENCE"] = "5"
        self.assertRegex(self.run_datinfo(0, "--check", "soft"), "warning: .* mean DAPL_SOFT_SILENCE_S")
        self.assertEqual(len(self.report(0, "--check", "soft")["warnings"]), 1)

    def test_check_needs_no_locked_memory(self):
        self.use_conf(SOFT)
        self.run_datinfo(0, "--check", "soft", wrapper=("prlimit", "--memlock=0"))


class NewConf(HostCase):
    """datinfo --conf, on a host with one device of each kind. They are made up, so none opens."""

    def setUp(self):
        super().setUp()
        self.add_device("ib9", {"ports/1/state": "1: DOWN", "ports/2/state": "4: ACTIVE",
                                "device/net/ipoib9/dev_port": "1"})
        self.add_device("roce9", {"ports/1/link_layer": "Ethernet", "ports/1/gid_attrs/ndevs/0": "en9",
                                  "ports/1/gid_attrs/ndevs/1": "en9"})
        self.add_device("warp9", {"node_type": "4: RNIC", "ports/1/link_layer": "Ethernet",
                                  "ports/1/gid_attrs/ndevs/0": "iw9"})

    def test_covers_each_kind_of_port_and_adds_only_what_works(self):
        self.use_conf("")
        self.assertEqual([found["name"][len("ofa-v2-"):] for found in self.report(0, "--conf")["entries"]],
                         ["auto", "ipoib9", "en9", "cma-roe-en9", "iw9", "ib9-1s", "ib9-2s", "roce9-1s",
                          "ib9-1u", "ib9-2u", "roce9-1u", "soft", "soft-tcp", "soft-lan"])
        self.use_conf(self.run_datinfo(0, "--conf"))
        shutil.rmtree(self.folder / "class")
        found = [(found["name"], found["usable"]) for found in self.report(0)["entries"]]
        self.assertEqual(found[:2], [("ofa-v2-soft", True), ("ofa-v2-soft-tcp", True)])
        self.assertIn(found[2:], ([("ofa-v2-soft-lan", True)], []))  # This machine may have no network.

    def test_keeps_every_line_as_it_was_and_in_order_whether_or_not_it_works(self):
        present = [entry("ofa-v2-en9", "libvendor.so", "own 7"), entry("old", "libdaplcma.so.1", api="u1.2"),
                   entry('"a name"', "libdaplofa.so.2", "x 0").replace(" default", " nondefault"),
                   entry("ofa-v2-soft", "libdaplsoft.so.2", "127.0.0.2 0")]
        self.use_conf("".join(present))
        written = self.run_datinfo(0, "--conf")
        self.assertEqual([line for line in written.splitlines(True) if line[0] != "#"][:4], present)
        self.assertEqual(written.count("ofa-v2-en9 "), 1)
        self.assertLess(written.index("ofa-v2-cma-roe-en9 "), written.index("ofa-v2-soft "))
        self.use_conf(written)
        self.assertEqual(self.run_datinfo(0, "--conf").count("\nofa-v2-soft-tcp "), 1)

    def test_a_bad_line_degrades(self):
        self.use_conf("oops\n" + SOFT)
        self.assertIn(SOFT, self.run_datinfo(3, "--conf"))

    def test_a_name_is_pointed_at_a_port_and_keeps_its_provider_where_it_can(self):
        ofa, scm, ucm = "libdaplofa.so.2", "libdaploscm.so.2", "libdaploucm.so.2"
        cases = ((scm, "roce9:1", scm, "roce9 1"), (scm, "en9", scm, "roce9 1"), (ucm, "ib9", ucm, "ib9 2"),
                 (ofa, "ib9:2", ofa, "ipoib9 0"), (ofa, "ib9:1", scm, "ib9 1"), (scm, "warp9", ofa, "iw9 0"),
                 (None, "en9", ofa, "en9 0"), (None, "roce9:1", scm, "roce9 1"))
        self.use_conf("".join(entry(f"n{i}", case[0], "gone 1") for i, case in enumerate(cases) if case[0])
                      + entry("old", "libdaplcma.so.1", "ib0 0", "u1.2"))
        points = [f"--point=n{i}={case[1]}" for i, case in enumerate(cases)]
        written = self.run_datinfo(1, "--conf", *points, "--point", "old=roce9")
        for i, (_, _, library, parameters) in enumerate(cases):
            self.assertEqual(re.findall(rf"^n{i} .*", written, re.M),
                             [f'n{i} u2.0 nonthreadsafe default {library} dapl.2.0 "{parameters}" ""'])
        self.assertIn('\nold u1.2 nonthreadsafe default libdaplcma.so.1 dapl.1.2 "en9 0" ""\n', written)

    def test_a_name_is_pointed_at_another_entry(self):
        self.use_conf(entry("old", "libdaplcma.so.1", "ib0 0", "u1.2"))
        odd = 'a "b\\'
        self.use_conf(self.run_datinfo(0, "--conf", "--point=old=ofa-v2-soft", f"--point={odd}=ofa-v2-soft"))
        for name in "old", odd:
            self.assertEqual(self.report(0, name)["adapter"]["address"], "127.0.0.1")

    def test_a_bad_target_is_named_with_the_good_ones(self):
        self.use_conf(SOFT)
        self.assertIn("ib9:1, ib9:2, ipoib9, roce9:1, en9", self.run_datinfo(2, "--conf", "--point=a=ib9:3"))
        for request in "a", "a=", "=en9", "a\nb=en9":
            self.assertIn("is not NAME=TARGET", self.run_datinfo(2, "--conf", "--point", request))
        self.assertIn("--conf", self.run_datinfo(2, "--point", "a=en9"))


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
                         f"^  ! endpoint 0x.* pid {self.server.pid} on .*: the peer is stopped")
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
        self.use_conf(entry("ofa-v2-mlx4_0-1", "libdaploscm.so.2", "mlx4_0 1"))
        self.use_conf(self.run_datinfo(0, "--conf", "--point", "ofa-v2-mlx4_0-1=lab0"))
        entries = self.report(0)["entries"]
        self.assertEqual((entries[-1]["name"], entries[-1]["address"]),
                         ("ofa-v2-soft-lan", entries[0]["address"]))
        self.assertEqual([found["name"][len("ofa-v2-"):] for found in entries[:-3]],
                         ["mlx4_0-1", "auto", "lab0", "cma-roe-lab0", "rxe0-1s", "rxe0-1u"])
        self.assertTrue(all(found["usable"] for found in entries))
        self.assertEqual(entries[1]["chosen"], "lab0 " + entries[1]["address"])
        for name in "mlx4_0-1", "cma-roe-lab0", "rxe0-1u":
            self.expect_full_check("ofa-v2-" + name)

    def test_two_hosts_check_each_other_on_an_address_that_is_not_ip(self):
        self.assertEqual(self.expect_hosts_to_reach_each_other("lab-ucm")["path"]["device"], "rxe0")

    def test_what_is_lost_tells_a_gid_from_an_mtu(self):
        self.expect_faults_of_a_lossy_path("lab-cma", small="GID: ", large="MTU: ")

    def test_a_missing_route_is_named(self):
        subprocess.run(["ip", "route", "add", "unreachable", "198.51.100.0/24"], check=True)
        report = self.report(1, "--check", "lab-cma", "--peer", "198.51.100.1")
        self.assertIn("route: this host has none", report["cause"])

    def test_an_absent_device_is_told_from_those_present(self):
        self.use_conf(entry("a", "libdaploscm.so.2", "mlx4_0 1"))
        self.assertRegex(self.run_datinfo(1, "a"), "mlx4_0(.|\n)*rxe0")

    def test_a_low_locked_memory_limit_is_named(self):
        limited = ("prlimit", "--memlock=524288", "setpriv", "--bounding-set=-ipc_lock")
        self.assertIn("limit of 512 KiB is too low", self.run_datinfo(1, "lab-cma", wrapper=limited))

    def test_check_fails_under_a_locked_memory_limit_that_its_own_transfers_fit_in(self):
        as_root = ("prlimit", f"--memlock={8 << 20}")
        as_user = (*as_root, "setpriv", "--bounding-set=-ipc_lock")
        check, cause = ("--check", "lab-scm"), "the locked-memory limit of 8192 KiB is too low for a job"
        self.assertIn("not usable: " + cause, self.run_datinfo(1, *check, wrapper=as_user))
        self.assertNotIn(cause, self.run_datinfo(0, *check, "--locked-memory", "8", wrapper=as_user))
        self.assertIn("warning: for other users, " + cause, self.run_datinfo(0, *check, wrapper=as_root))
        self.environment["SLURM_JOB_UID"] = "1000"
        self.assertIn("not usable: " + cause, self.run_datinfo(1, *check, wrapper=as_root))

    def test_an_interface_without_an_address_is_named(self):
        subprocess.run(["ip", "link", "add", "bare0", "type", "dummy"], check=True)
        self.use_conf(entry("a", "libdaplofa.so.2", "bare0 0"))
        self.assertRegex(self.run_datinfo(1), r'"bare0" has no IP address that peers can use\n +remedy: ')

    def test_with_the_link_down_the_port_is_named(self):
        subprocess.run(["ip", "link", "set", "lab0", "down"], check=True)
        self.addCleanup(subprocess.run, ["ip", "link", "set", "lab0", "up"], check=True)
        report = self.report(1, "lab-scm")
        self.assertEqual(report["status"], "DAT_INVALID_ADDRESS/DAT_INVALID_ADDRESS_UNREACHABLE")
        self.assertIn("rxe0", report["cause"])


if __name__ == "__main__":
    DATINFO, STUB, EMPTY_READS, LOSSY_PATH, DATPERF = map(os.path.abspath, sys.argv[1:6])
    unittest.main(argv=sys.argv[:1] + sys.argv[6:])
