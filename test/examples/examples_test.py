"""Runs each example as server and client on DAT_TEST_ADAPTERS.

Usage: examples_test.py MESSAGES RDMA_POLL SRQ_SERVER
"""
import os
import subprocess
import sys
import unittest

ADAPTERS = os.environ.get("DAT_TEST_ADAPTERS", "ofa-v2-soft").split(",")


def converse(program, adapter):
    """The exit status and the output of the server, then of the client."""
    with subprocess.Popen([program, adapter], stdout=subprocess.PIPE, text=True) as server:
        try:
            contact = server.stdout.readline().split()[-2:]
            client = subprocess.run([program, adapter, *contact], stdout=subprocess.PIPE, text=True,
                                    timeout=60, check=True)
            return (server.wait(60), server.stdout.read()), (client.returncode, client.stdout)
        finally:
            server.kill()


class Examples(unittest.TestCase):
    def start(self, *command):
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def expect(self, program, server_says, client_says):
        for adapter in ADAPTERS:
            with self.subTest(adapter):
                self.assertEqual(converse(program, adapter), ((0, server_says), (0, client_says)))

    def test_messages_go_both_ways(self):
        self.expect(MESSAGES, "received: hello\n", "received: hello to you too\n")

    def test_rdma_writes_and_reads_back_from_a_poll_loop(self):
        self.expect(RDMA_POLL, "the client wrote: no receive was needed\n",
                    "read back: no receive was needed\n")

    def test_the_threaded_server_answers_more_clients_than_it_has_buffers(self):
        clients = 6
        for adapter in ADAPTERS:
            server = self.start(SRQ_SERVER, adapter, str(clients))
            contact = server.stdout.readline().split()[-2:]
            for client in [self.start(MESSAGES, adapter, *contact) for _ in range(clients)]:
                self.assertEqual(client.wait(120), 0)
                self.assertEqual(client.stdout.read(), "received: hello to you too\n")
            self.assertEqual((server.wait(60), server.stdout.read()), (0, f"answered {clients} messages\n"))


if __name__ == "__main__":
    MESSAGES, RDMA_POLL, SRQ_SERVER = map(os.path.abspath, sys.argv[1:4])
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
