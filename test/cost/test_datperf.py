#!/usr/bin/env python3
"""Runs datperf as a user would, and checks what it reports; never how fast.

    test_datperf.py DATPERF ADAPTER
"""

import itertools
import json
import os
import pathlib
import signal
import socket
import subprocess
import sys
import unittest

DATPERF, ADAPTER = sys.argv[1:3]
DEADLINE = 120
PATH = {"ofa-v2-soft": "shared memory", "ofa-v2-soft-tcp": "TCP"}.get(ADAPTER, r"verbs on rxe0 \(\w+\)")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def run(arguments, adapter=ADAPTER):
    return subprocess.run([DATPERF, adapter, *arguments.split()], timeout=DEADLINE, **PIPES)


class Datperf(unittest.TestCase):
    def rows(self, arguments):
        result = run(f"--json {arguments}")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return json.loads(result.stdout)

    def start(self, arguments):
        process = subprocess.Popen([DATPERF, ADAPTER, *arguments.split()], **PIPES)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def start_server(self):
        server = self.start("--listen 127.0.0.1 --port 0")
        return server, int(server.stderr.readline().split()[-1])

    def assert_fails(self, process, words):
        self.assertIn(words, process.communicate(timeout=DEADLINE)[1])
        self.assertEqual(process.returncode, 1)

    def test_measures_each_operation_and_size(self):
        for waiting in ("poll", "block"):
            rows = self.rows(f"-s 1,32K:64K -n 11 --window 3 --signal-every 2 --verify 3 --wait {waiting}")
            self.assertEqual([(row["operation"], row["bytes"]) for row in rows],
                             list(itertools.product(("send", "write", "read"), (1, 32768, 65536))))
            for row in rows:
                self.assertTrue(0 < row["median_us"] <= row["p99_us"], row)
                self.assertAlmostEqual(row["mb_per_s"] * 1e6 / row["bytes"], row["messages_per_s"],
                                       delta=1 + 1e4 / row["bytes"])
                self.assertEqual(row["verified_messages"], 3)

    def test_finds_a_write_in_each_way(self):
        for way in ("memory", "dequeuing", "after-dequeuing"):
            row, = self.rows(f"-t latency -o write -s 40 -n 30 --watch {way}")
            self.assertTrue(0 < row["median_us"] <= row["p99_us"], row)

    def test_streams_touched_and_untouched_data(self):
        for data in ("touched", "untouched"):
            rows = self.rows(f"-t bandwidth -s 100,1M -n 30 --window 5 --data {data}")
            self.assertEqual([row["mb_per_s"] > 0 for row in rows], [True] * 6)

    def test_streams_both_ways(self):
        for data in ("touched", "untouched"):
            rows = self.rows(f"-t two-way -s 100,64K -n 30 --window 5 --data {data}")
            self.assertEqual([row["two_way_mb_per_s"] > 0 for row in rows], [True] * 6)

    def test_measures_atomics_and_says_on_what(self):
        rows = self.rows("-t atomic -n 40 --window 5")
        self.assertEqual([row["operation"] for row in rows], ["fetch-add", "cmp-swap"])
        for row in rows:
            self.assertTrue(0 < row["median_us"] <= row["p99_us"] and row["messages_per_s"] > 0, row)
            self.assertEqual((row["library"], row["adapter"]), ("udapl", ADAPTER))
            self.assertEqual(f"datperf {row['release']}\n", run("--version").stdout)
            self.assertRegex(row["path"], f"^{PATH}$")

    def test_compares_threads(self):
        row, = self.rows("--threads 3 --time 0.01")
        self.assertEqual(row["threads"], 3)
        self.assertGreater(min(row["one_adapter_messages_per_s"], row["adapter_each_messages_per_s"]), 0)

    def test_prints_a_table(self):
        origin, heading, row = run("-o send -s 8 --time 0.01").stdout.splitlines()
        self.assertRegex(origin, rf"^# udapl [\d.]+ \(/.*/libdapl.*\), adapter {ADAPTER}, path: {PATH}$")
        self.assertRegex(heading, "^operation +bytes +median us +99% us +messages/s +MB/s +verified$")
        self.assertRegex(row, r"^send +8( +[\d.]+){4} +4$")

    def test_measures_connections_and_idleness(self):
        connect, latency, *idle = self.rows(
            "-t connect,latency,idle -o send -s 8 -n 5 --time 0.01 --connections 35 --idle-connections 18")
        self.assertEqual(connect["connections"], 35)
        self.assertGreater(connect["resident_kib"], 0)
        self.assertGreater(latency["median_us"], 0)
        self.assertEqual([row["state"] for row in idle], ["sleeping", "waiting"])

    def test_server_follows_a_client(self):
        server, port = self.start_server()
        self.assertEqual(len(self.rows(f"--connect 127.0.0.1 --port {port} -s 100 -n 5")), 3)
        self.assertEqual(server.wait(DEADLINE), 0)

    def test_server_refuses_another_program(self):
        server, port = self.start_server()
        with socket.create_connection(("127.0.0.1", port)) as stranger:
            stranger.sendall(b"GET / HTTP/1.0\r\n\r\n")
            self.assert_fails(server, "not this version of datperf")

    def test_ends_when_the_server_dies(self):
        client = self.start("-t latency -o write -s 1:1M --time 0.2")
        client.stdout.readline()
        server = pathlib.Path(f"/proc/{client.pid}/task/{client.pid}/children").read_text()
        os.kill(int(server), signal.SIGKILL)
        self.assert_fails(client, "datperf server: Killed")

    def test_names_an_adapter_that_will_not_open(self):
        result = run("", adapter="absent")
        self.assertRegex(result.stderr, r"\Adatperf: cannot open absent.*DAT_PROVIDER_NOT_FOUND.*\n"
                                        r"dapl.*: cannot open absent: .* has no entry of that name.*\n\Z")
        self.assertEqual((result.returncode, result.stdout), (1, ""))

    def test_names_a_bad_option(self):
        for arguments in ("--sizes 0", "--sizes 2G", "--sizes 4X", "--sizes 8:4", "--tests speed",
                          "--window 0", "--iterations -1", "--cpus 0", "--wait never",
                          "--listen a --connect b", "--time nan", "--time inf", "--time 0", "--time -1",
                          "--cpus 0,99999", "--port 70000", "--threads 0", "--watch never", "--data some"):
            with self.subTest(arguments):
                result = run(arguments)
                self.assertIn(arguments.split()[0], result.stderr)
                self.assertEqual(result.returncode, 2)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
