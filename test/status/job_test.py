"""datinfo --all and --job, on real processes and on generated reports; and the causes that the log gives.

Usage: job_test.py DATINFO RANK TRY_CONNECT CASE...
"""
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

DEADLINE = 4 * int(os.environ.get("DAT_TEST_PATIENCE", "30"))
STATUS = {"moving": 0, "idle": 0}  # Any other verdict gives 3.
SILENT = ("stopped", "frozen")  # Such a process reports no connections.
ADDRESS = "198.18.9.{}".format


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, **options)


class Case(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *command, **options):
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                                   **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def judge(self, reports):
        result = run(DATINFO, "--job", "--json", input=reports)
        verdict = json.loads(result.stdout)
        self.assertEqual(result.returncode, STATUS.get(verdict["verdict"], 3), result)
        return verdict

    def until(self, get, good):
        """A look that catches a process off its processor may find it idle, so look again."""
        deadline = time.monotonic() + DEADLINE
        while not good(value := get()):
            self.assertLess(time.monotonic(), deadline, value)
        return value


class Ranks(Case):
    """Rank n runs on host n modulo their number. A host is the start of a command that runs there."""

    def start_ring(self, size, adapter, environment=None):
        """Connection 0 of each rank but the first leads to the rank before it."""
        self.ranks = []
        for number in range(size):
            place = {"PMI_RANK": str(number), "PMI_SIZE": str(size), **(environment or {}).get(number, {})}
            with open(self.folder / f"log{number}", "w") as log:
                self.ranks.append(self.start(*self.hosts[number % len(self.hosts)], RANK, adapter,
                                             env={**os.environ, **place}, stderr=log))
        self.contacts = [rank.stdout.readline().strip() for rank in self.ranks]
        for number in range(size if size > 2 else 1):
            after = (number + 1) % size
            self.tell(number, f"connect {self.contacts[after]}")
            self.tell(after, "accept", "established")
            self.tell(number, "established")

    def tell(self, number, *commands):
        for command in commands:
            print(command, file=self.ranks[number].stdin, flush=True)
            self.assertEqual(self.ranks[number].stdout.readline(), "ok\n", self.log(number))

    def wait_for_messages(self, *numbers):
        for number in numbers:
            self.tell(number, "receive 0", "receive 1", "block" if number % 2 else "poll")

    def stop(self, number):
        self.ranks[number].send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.ranks[number].pid, os.WSTOPPED)

    def kill(self, number):
        self.ranks[number].kill()
        self.ranks[number].wait()

    def log(self, number):
        return (self.folder / f"log{number}").read_text()

    def reports(self, hosts=None):
        askers = [self.start(*host, DATINFO, "--all", "--json") for host in hosts or self.hosts]
        return "".join(asker.communicate(timeout=DEADLINE)[0] for asker in askers)

    def expect(self, kind, culprits, waiting="", hosts=None):
        """Gives the words of the only finding."""
        def found():
            return [(each["kind"], each["culprits"]["ranks"], each["waiting"]["ranks"], each["text"])
                    for each in self.judge(self.reports(hosts))["findings"]]
        return self.until(found, lambda all: [each[:3] for each in all] == [(kind, culprits, waiting)])[0][3]


class TwoHosts(Ranks):
    """Two network namespaces, node0 and node1, joined by data0."""

    def setUp(self):
        super().setUp()
        keepers = [self.start("unshare", "--net", "--uts", "sh", "-c", f"hostname {name}; echo; exec cat")
                   for name in ("node0", "node1")]
        self.hosts = [("nsenter", "-t", str(keeper.pid), "--net", "--uts") for keeper in keepers]
        for keeper in keepers:
            keeper.stdout.readline()
        self.on(0, f"ip link add data0 type veth peer name data0 netns {keepers[1].pid}")
        for number in range(2):
            self.on(number, f"ip link set lo up; ip addr add {ADDRESS(number + 1)}/24 dev data0;"
                            "ip link set data0 up")
        for number in range(2):
            self.until(lambda: self.on(number, "ip link show data0"), lambda text: "state UP" in text)
        (self.folder / "dat.conf").write_text(
            'lan u2.0 nonthreadsafe default libdaplsoft.so.2 dapl.2.0 "data0 0" ""\n')
        os.environ["DAT_OVERRIDE"] = str(self.folder / "dat.conf")

    def on(self, host, script):
        return run(*self.hosts[host], "sh", "-ec", script, check=True).stdout


class Verdicts(TwoHosts):
    def test_ranks_that_all_wait_are_a_deadlock_and_each_says_what_for(self):
        self.start_ring(4, "lan")
        self.wait_for_messages(0, 1, 2, 3)
        self.assertRegex(self.expect("deadlock", "0-3"), "^ranks 0-3 all wait.*deadlock in the program$")
        rows = [rf" *{self.ranks[rank].pid} +{rank} +rank +still for [\d.]+ s or more +"
                rf"blocks on transfer EVD 0x\w+; receives posted for ranks 0, 2\n" for rank in (1, 3)]
        self.assertRegex(self.on(1, f"{DATINFO} --all"), r"\A +PID.*\n" + "".join(rows) + r"\Z")

        asked = run(*self.hosts[0], DATINFO, "--json", *(f"--pid={self.ranks[rank].pid}" for rank in (0, 2)))
        first, second = map(json.loads, asked.stdout.splitlines())
        self.assertEqual((first["rank"], second["rank"]), (0, 2))
        self.assertGreater(first["still_seconds"], 0.45, "the earlier looks count")
        self.assertEqual({(end["peer_rank"], end["peer_pid"], end["peer_host"])
                          for end in first["adapters"][0]["endpoints"]},
                         {(rank, self.ranks[rank].pid, "node1") for rank in (1, 3)})

    def test_a_stopped_rank(self):
        self.start_ring(4, "lan")
        self.wait_for_messages(0, 1, 2, 3)
        self.stop(2)
        self.assertEqual(self.expect("stopped", "2", "1,3"),
                         f"rank 2 (pid {self.ranks[2].pid} on node0) is stopped; ranks 1, 3 wait on it")
        table = run(*self.hosts[0], DATINFO, "--all")
        self.assertRegex(table.stdout, r" 0 +rank +still for.*\n.* 2 +rank +stopped")
        self.assertEqual(table.returncode, 3)

    def test_a_killed_rank_is_dead_and_its_peers_log_it(self):
        self.start_ring(4, "lan")
        self.wait_for_messages(0, 1, 2, 3)
        self.kill(1)
        name = f"rank 1 (pid {self.ranks[1].pid} on node1)"
        self.assertIn(f"{name} is dead", self.expect("dead", "1", "0,2"))
        self.until(lambda: self.log(2), bool)
        self.assertRegex(self.log(2), rf"\Adapl\[{self.ranks[2].pid}\]: \d+-\d\d-\d\dT[\d:.]{{12}}Z node0 "
                                      rf"rank 2: lan: .*{re.escape(name)}.*without a disconnect.*\n\Z")
        self.assertEqual(self.log(3), "")
        self.assertEqual(run(*self.hosts[0], DATINFO, "--pid", str(self.ranks[2].pid)).returncode, 3)

    def test_a_peer_that_disconnects_is_not_logged(self):
        self.start_ring(2, "lan")
        self.tell(0, "receive 0")
        self.ranks[1].communicate()
        self.until(self.reports, lambda lines: '"state":"closed"' in lines)
        self.assertEqual(self.log(0), "")

    def test_a_host_that_does_not_report(self):
        self.start_ring(4, "lan")
        self.wait_for_messages(0, 1, 2, 3)
        self.assertIn("(on node1)", self.expect("host_missing", "1,3", "0,2", hosts=self.hosts[:1]))

    def test_a_rank_that_makes_no_call(self):
        self.start_ring(4, "lan")
        self.wait_for_messages(0, 1, 2)
        self.expect("no_call", "3", "0,2")

    def test_a_rank_that_posts_no_receive(self):
        self.start_ring(4, "lan")
        self.tell(2, "send 0")
        self.tell(1, "block")
        self.wait_for_messages(0, 2, 3)
        self.expect("no_receive", "1", "2")

    def test_a_rank_that_does_not_accept(self):
        self.start_ring(2, "lan")
        self.tell(0, f"connect {self.contacts[1]}")
        self.expect("not_accepting", "1", "0")

    def test_a_link_that_carries_nothing(self):
        self.start_ring(4, "lan")
        self.on(0, f"ip neighbour replace {ADDRESS(2)} lladdr 02:00:00:00:00:99 dev data0")
        self.tell(2, "send 0")
        self.wait_for_messages(0, 1, 2, 3)
        self.assertRegex(self.expect("link", "1-2"), r"^data does not arrive from rank 2 .* to rank 1 .*link")

    def test_a_peer_that_gives_no_status(self):
        self.start_ring(3, "lan", {1: {"DAPL_STATUS": "0"}})
        self.wait_for_messages(0, 1, 2)
        self.expect("unknown", "1", "0,2")

    def test_a_job_that_is_idle_and_then_moves(self):
        self.start_ring(2, "lan")
        self.expect("idle", "")
        for number in range(2):
            self.tell(number, "exchange 0")
        self.expect("moving", "")
        self.expect("moving", "", hosts=self.hosts * 2)


class Causes(TwoHosts):
    def cause(self, peer, local=ADDRESS(1)):
        return self.on(0, f"{TRY_CONNECT} {local} {peer} 7001")

    def test_each_cause_is_told_from_the_others(self):
        self.assertIn("nobody listens", self.cause(ADDRESS(2)))
        self.assertRegex(self.cause("198.18.7.1"), "this host has no route.*REMEDY")
        self.assertRegex(self.cause(ADDRESS(2), local="127.0.0.1"), "loopback address.*REMEDY")

        # Such a route answers as firewalld does: "administratively prohibited".
        self.on(1, "echo 1 >/proc/sys/net/ipv4/ip_forward; ip route add prohibit 198.18.7.1")
        self.on(0, f"ip route add 198.18.7.0/24 via {ADDRESS(2)}")
        exact = [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 8]
        self.assertRegex(self.cause("198.18.7.1"),
                         "^a firewall refuses TCP port 7001" if exact else "^TCP port 7001.*firewall")

        self.on(1, "ip link set data0 down")
        self.until(lambda: self.on(0, "ip link show data0"), lambda text: "NO-CARRIER" in text)
        self.on(0, "echo 1 >/proc/sys/net/ipv4/conf/data0/ignore_routes_with_linkdown")
        self.assertIn("data0 on this host is down (no carrier)", self.cause(ADDRESS(2)))
        self.on(0, "ip link set data0 down")
        self.assertIn("data0 on this host is down; bring it up", self.cause(ADDRESS(2)))
        self.on(0, "ip addr flush dev data0")
        self.assertIn(f"has lost its address {ADDRESS(1)}", self.cause(ADDRESS(2)))


class Lab(Ranks):
    """On soft-RoCE, where the handshakes name no process."""

    hosts = [()]

    def check_provider(self, adapter):
        self.start_ring(3, adapter)
        self.tell(2, "send 0")
        self.tell(1, "block")
        self.wait_for_messages(0, 2)
        self.expect("no_receive", "1", "2")
        self.kill(0)
        self.until(lambda: self.judge(self.reports())["findings"][0],
                   lambda first: (first["kind"], first["culprits"]["ranks"]) == ("dead", "0"))

    def test_rdma_cm(self):
        self.check_provider("lab-cma")

    def test_ud_cm(self):
        self.check_provider("lab-ucm")

    def test_socket_cm(self):
        self.start_ring(3, "lab-scm")
        self.wait_for_messages(0, 1, 2)
        self.expect("deadlock", "0-2")
        self.stop(1)
        self.expect("stopped", "1", "0,2")


def generated_report(host, hosts, ranks_each, peers, states=None):
    """As socket CM gives it. Each rank waits on so many ranks before and after it."""
    size = hosts * ranks_each

    def address(rank):
        return f"10.0.{rank // ranks_each // 250}.{rank // ranks_each % 250}"

    records = [{"type": "host", "format": 1, "host": f"n{host}"},
               {"type": "address", "address": address(host * ranks_each)}]
    for rank in range(host * ranks_each, (host + 1) * ranks_each):
        state = (states or {}).get(rank, "waiting")
        if state == "dead":
            continue
        pid = {"pid": 1000 + rank}
        records.append({"type": "process", **pid, "rank": rank, "ranks": size, "state": state, "own_pid": 1})
        for step in [*range(-peers, 0), *range(1, peers + 1)] if state not in SILENT else []:
            peer = (rank + step) % size
            active, passive = (rank, peer) if step > 0 else (peer, rank)
            records.append({"type": "connection", **pid, "state": "connected", "address": address(rank),
                            "peer": address(peer), "active": step > 0, "qualifier": 2000 + passive,
                            "port": 30000 + active % ranks_each, "outstanding": 0, "receives_posted": 1,
                            "sent": 5, "received": 5, "reading": state == "waiting"})
    records.append({"type": "end", "lines": len(records) + 1})
    return [json.dumps({"report": f"n{host}/1", **record}) + "\n" for record in records]


class Reports(Case):
    def job(self, states=None):
        return [generated_report(host, 3, 4, 1, states) for host in range(3)]

    def first_finding(self, reports):
        verdict = self.judge("".join(line for report in reports for line in report))
        return verdict["verdict"], verdict["findings"][0]["culprits"]["ranks"], verdict["skipped"]

    def test_a_large_job_takes_a_few_lines(self):
        full = os.environ.get("DAT_TEST_FULL", "0") != "0"
        hosts, ranks_each, peers = (100, 100, 50) if full else (8, 50, 2)
        last = hosts * ranks_each - 1
        files = [self.folder / f"n{host}.json" for host in range(hosts)]
        for host, file in enumerate(files):
            file.write_text("".join(generated_report(host, hosts, ranks_each, peers, {last: "no_call"})))
        result = run(DATINFO, "--job", *files)
        self.assertEqual((result.returncode, result.stderr), (3, ""))
        self.assertEqual(result.stdout.splitlines(), [
            f"! rank {last} (pid {1000 + last} on n{hosts - 1}) makes no call: it computes, or waits for "
            f"something else; ranks 0-{peers - 1}, {last - peers}-{last - 1} wait on it",
            f"{last + 1} processes on {hosts} hosts",
            f"  ranks 0-{last - 1}: waiting",
            f"  rank {last}: making no call"])

    def test_peers_without_names_are_placed_by_their_address(self):
        self.assertEqual(self.first_finding(self.job({5: "dead"})), ("dead", "5", []))
        self.assertEqual(self.first_finding(self.job({5: "stopped"})), ("stopped", "5", []))
        self.assertEqual(self.first_finding(self.job()[:2]), ("host_missing", "8-11", []))
        self.assertEqual(self.first_finding(self.job({5: "dead"})[:2])[0], "dead")

    def test_a_frozen_rank_is_blamed(self):
        self.assertEqual(self.first_finding(self.job({5: "frozen"})), ("frozen", "5", []))

    def test_a_failed_device_is_no_deadlock(self):
        reports = self.job()
        reports[0][2] = json.dumps({**json.loads(reports[0][2]), "device_failed": True}) + "\n"
        self.assertEqual(self.first_finding(reports), ("device_failed", "0", []))

    def test_a_broken_connection_is_no_deadlock(self):
        reports = self.job()
        reports[0][3] = reports[0][3].replace("connected", "broken")
        self.assertEqual(self.first_finding(reports), ("broken", "0", []))

    def test_prefixes_mixed_lines_and_line_ends_do_not_matter(self):
        mixed = [f"n{host}: {lines[host][:-1]}\r\n" for lines in zip(*self.job()) for host in range(3)]
        self.assertEqual(self.first_finding([["\ufeff"], mixed, ["\n"], mixed]), ("deadlock", "0-11", []))

    def test_a_damaged_report_is_named_and_skipped(self):
        good = self.job()[1]
        for damaged in (good[:5], good[1:], good[:4] + good[5:], good[:5] + [good[5][:60]],
                        good[:4] + [good[4].replace('"sent": 5', '"sent": "5"')] + good[5:],
                        [good[0].replace('"format": 1', '"format": 99')] + good[1:]):
            verdict, ranks, skipped = self.first_finding([self.job()[0], damaged, self.job()[2]])
            self.assertEqual((verdict, ranks), ("host_missing", "4-7"))
            self.assertRegex(" ".join(skipped), r"\Athe report n1/1 [^/]*\Z")

    def test_input_that_is_no_report_is_named(self):
        (self.folder / "empty").touch()
        junk = "pdsh@login: n3: ssh exited\x1b[2J\n" + "[" * 100000 + '\n{"report": 1}\n{"report": "x"}\n'
        result = run(DATINFO, "--job", "absent", "empty", ".", "-", input=junk, cwd=self.folder)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        for words in ("absent cannot be opened", "empty is empty", "cannot be read", "no whole report",
                      "the report x has a damaged", "3 lines not from datinfo",
                      "line 1: pdsh@login: n3: ssh exited?[2J"):
            self.assertIn(words, result.stderr)

    def test_bad_usage_is_named(self):
        for arguments in "--all --job", "--all --pid 1", "--all --watch", "--job --env":
            self.assertEqual(run(DATINFO, *arguments.split()).returncode, 2, arguments)


if __name__ == "__main__":
    if "Lab" not in sys.argv and os.geteuid() != 0:
        os.environ["PATH"] += ":/usr/sbin:/sbin"
        os.execvp("unshare", ["unshare", "--map-root-user", sys.executable, *sys.argv])
    DATINFO, RANK, TRY_CONNECT = map(os.path.abspath, sys.argv[1:4])
    unittest.main(argv=sys.argv[:1] + sys.argv[4:], verbosity=2)
