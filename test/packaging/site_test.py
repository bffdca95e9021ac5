"""Runs the commands of docs/site.md on an installed tree, with two network namespaces as the hosts.

Usage: site_test.py BUILD_FOLDER PREFIX MESSAGES_EXAMPLE [CASE...]

The hosts have no RDMA, so ofa-v2-soft stands for ofa-v2-auto, as the page says. They have an empty /etc of
their own.
"""
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

PAGE = (Path(__file__).absolute().parents[2] / "docs/site.md").read_text()
ADDRESSES = {"node1": "198.18.1.1", "node2": "198.18.1.2"}
IN_NAMESPACES = ["unshare", "--map-root-user", "--net", "--mount"]
SKIPPED = 77  # To Meson.
# Prints the names in a listing with room for eight. A DAT_PROVIDER_INFO begins with its name.
LIST_EIGHT = """
from ctypes import *
entries, count = [create_string_buffer(512) for _ in range(8)], c_int()
pointers = (c_void_p * 8)(*map(addressof, entries))
assert CDLL("libdat2.so.2").dat_registry_list_providers(8, byref(count), pointers) == 0
print(*(entry.value.decode() for entry in entries[:count.value]))
"""


def block(part):
    """The one block of commands on the page that has this part."""
    (found,) = [text for text in re.findall(r"(?:^    .*\n)+", PAGE, re.M) if part in text]
    return textwrap.dedent(found).replace("/shared", str(SHARED)).replace("ofa-v2-auto", "ofa-v2-soft")


def prompted(part, host):
    """What that block tells the reader to type on one host."""
    return re.search(rf"^{host}\$ (.*)", block(part), re.M)[1]


def entry(name, parameters, api="u2.0"):
    return f'{name} {api} nonthreadsafe default libdaplsoft.so.2 dapl.2.0 "{parameters}" ""\n'


def start(host, commands, set_up=True):
    """A job's shell, which has sourced env.sh and chosen the interface."""
    if set_up:
        commands = f". {SHARED}/udapl/env.sh\n{block('DAPL_SOFT_NETDEV=')}{commands}"
    enter = ["nsenter", "--net", "--target", str(NODE2.pid)] if host == "node2" else []
    return subprocess.Popen([*enter, "bash", "-ec", commands], cwd=SHARED, text=True,
                            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            env={"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "SYSFS_PATH": "/etc"})


def run(host, commands, status=0, set_up=True):
    with start(host, commands, set_up) as shell:
        output = shell.communicate(timeout=100)[0]
    if shell.returncode != status:
        raise AssertionError(f"on {host}, exit status {shell.returncode} from:\n{commands}\n{output}")
    return output


def make_hosts():
    """Both have a management network, which comes first, and the job's network eth1."""
    global NODE2
    NODE2 = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             bufsize=0)
    unittest.addModuleCleanup(NODE2.communicate)
    NODE2.stdin.write(b"\n")
    NODE2.stdout.read(1)  # It is in its namespace once it echoes.
    for link in "eth0", "eth1":
        run("node1", f"ip link add name {link} type veth peer name {link} netns {NODE2.pid}", set_up=False)
    for number, host in enumerate(ADDRESSES, 1):
        run(host, "ip link set lo up", set_up=False)
        for net in 0, 1:
            run(host, f"ip address add 198.18.{net}.{number}/24 dev eth{net}; ip link set eth{net} up",
                set_up=False)
    for host in ADDRESSES:
        await_carrier(host)


def await_carrier(host):
    run(host, 'until [ "$(ip link show | grep -c "state UP")" = 2 ]; do sleep 0.05; done', set_up=False)


def setUpModule():
    global SHARED
    SHARED = Path(tempfile.mkdtemp())
    unittest.addModuleCleanup(shutil.rmtree, SHARED)
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", SHARED / "staged"],
                   check=True, stdout=subprocess.DEVNULL)
    # Not compressed, which takes longer than all the rest. tar goes by the contents.
    tree, archive = Path(f"{SHARED}/staged{PREFIX}"), re.search(r"udapl-\S+\.tar\.gz", PAGE)[0]
    subprocess.run(["tar", "-cf", SHARED / archive, "-C", tree.parent, tree.name], check=True)
    shutil.rmtree(SHARED / "staged")
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/etc"], check=True)
    Path("/etc/hosts").write_text("".join(f"{address} {host}\n" for host, address in ADDRESSES.items()))
    make_hosts()
    run("node1", block("tar xf"), set_up=False)


class Site(unittest.TestCase):
    def write(self, path, text):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
        self.addCleanup(Path(path).unlink)

    def background(self, host, commands):
        shell = start(host, commands)
        self.addCleanup(shell.__exit__, None, None, None)
        self.addCleanup(shell.kill)
        return shell

    def survey(self):
        report = json.loads(run("node1", "datinfo --json"))
        return report, {found["name"]: found for found in report["entries"]}

    def test_the_page_names_this_release(self):
        release = run("node1", "datinfo --version").split()[1]
        self.assertEqual(set(re.findall(r"udapl-([\d.]+)-linux", PAGE)), {release})

    def test_the_module_sets_a_shell_up(self):
        module = 'module() { eval "$(modulecmd bash "$@")"; }\n'
        self.assertEqual(run("node2", module + block("module load") + "command -v datinfo", set_up=False),
                         f"{SHARED.resolve()}/udapl/bin/datinfo\n")

    def test_the_sites_files_stay_in_force_and_datinfo_tells_which_entry_is_from_where(self):
        own = f"{SHARED.resolve()}/udapl/etc/dat.conf"
        self.write("/etc/rdma/dat.conf", entry("ofa-v2-ib0", "lo 0") + entry("ofa-v2-ib1", "eth0 0"))
        self.write("/etc/dat.conf", "# The site's\n" + entry("ofa-v2-ib0", "eth0 0") + entry("lan", "eth0 0"))
        self.write(own, entry("lan", "eth1 0"))
        self.write("/etc/rdma/compat-dapl/dat.conf", entry("OpenIB-cma", "eth0 0", "u1.2"))
        report, entries = self.survey()
        for name, file, line, address in (("lan", own, 1, "198.18.1.1"),
                                          ("ofa-v2-ib0", "/etc/dat.conf", 2, "198.18.0.1"),
                                          ("ofa-v2-ib1", "/etc/rdma/dat.conf", 2, "198.18.0.1"),
                                          ("OpenIB-cma", report["dat12_conf"], 1, "198.18.0.1")):
            self.assertEqual((entries[name]["source"], entries[name]["address"]),
                             ({"file": file, "line": line}, address))
        self.assertEqual((entries["ofa-v2-soft"]["source"]["file"], entries["ofa-v2-soft"]["usable"]),
                         (None, True))
        self.assertEqual([(found["name"], found["source"]["file"]) for found in report["shadowed"]],
                         [("lan", "/etc/dat.conf"), ("ofa-v2-ib0", "/etc/rdma/dat.conf"),
                          ("ofa-v2-ib0", None), ("ofa-v2-ib1", None), ("OpenIB-cma", None)])
        self.assertRegex(run("node1", "datinfo"), "Configuration: /etc/dat.conf\nofa-v2-ib0  usable, .*\n"
                         + re.escape(f'shadowed: lan (line 3, "eth0 0"), by {own}:1\n'))

    def test_open_mpi_is_offered_built_in_entries_only_if_none_of_the_sites_opens(self):
        def listing(variables):
            return run("node1", f"{variables} {sys.executable} -c {shlex.quote(LIST_EIGHT)}").split()

        self.write("/etc/dat.conf", entry("lan", "eth0 0"))
        self.assertEqual(listing(""), ["lan", "ofa-v2-soft"])
        self.assertEqual(listing("OMPI_COMM_WORLD_SIZE=2"), ["lan"])
        Path("/etc/dat.conf").write_text(entry("lan", "gone0 0"))
        self.assertEqual(listing("OMPI_COMM_WORLD_SIZE=2"), ["ofa-v2-soft"])

    def test_an_old_name_is_pointed_elsewhere_and_no_name_is_lost(self):
        self.write("/etc/dat.conf", entry("lan", "eth0 0"))
        before = self.survey()[1]
        self.addCleanup((SHARED / "udapl/etc/dat.conf").unlink)
        run("node1", block("--point").replace("mlx5_0:1", "ofa-v2-soft"))
        after = self.survey()[1]
        self.assertEqual(list(after), [*before, "ofa-v2-soft-lan"])
        self.assertEqual((before["ofa-v2-mlx4_0-1"]["usable"], after["ofa-v2-mlx4_0-1"]["address"]),
                         (False, ADDRESSES["node1"]))

    def test_pointing_at_an_absent_device_leaves_the_file_as_it_was(self):
        own = SHARED / "udapl/etc/dat.conf"
        self.write(own, entry("lan", "eth1 0"))
        run("node1", block("--point"), status=2)
        self.assertEqual(own.read_text(), entry("lan", "eth1 0"))

    def test_datinfo_tells_that_auto_takes_the_first_network_and_which_it_passes_over(self):
        self.write(SHARED / "any.conf", entry("any", "auto 0"))
        for command in "datinfo", "datinfo --conf":
            self.assertIn("auto chose eth0 198.18.0.1 and passed over eth1 198.18.1.1",
                          run("node1", f"DAT_OVERRIDE={SHARED}/any.conf {command}"))

    def test_two_hosts_check_each_other(self):
        listener = self.background("node1", "exec " + prompted("--listen", "node1"))
        self.assertIn(f"--peer {ADDRESSES['node1']}", listener.stdout.readline())
        self.assertRegex(run("node2", prompted("--listen", "node2")), "large_message +ok")
        self.assertEqual(listener.wait(100), 0)

    def test_the_prolog_fails_only_while_the_link_is_down(self):
        prolog = block("DAPL_SOFT_NETDEV=") + block("#!/bin/sh")
        self.assertIn("warning: DAPL_TYPO", run("node1", "export DAPL_TYPO=1\n" + prolog, set_up=False))
        for host in ADDRESSES:  # Down here, then no carrier.
            run(host, "ip link set eth1 down")
            try:
                run("node1", 'while ip link show eth1 | grep -q "state UP"; do sleep 0.05; done')
                self.assertRegex(run("node1", prolog, status=1, set_up=False),
                                 "not usable: .*eth1.* (down|no carrier)")
            finally:
                run(host, "ip link set eth1 up")
                await_carrier("node1")
                await_carrier("node2")

    def test_a_job_crosses_the_hosts_on_a_port_of_the_range_and_shows_while_it_waits(self):
        server = self.background("node1", block("DAPL_PORT_MIN") + f"exec {MESSAGES} ofa-v2-soft")
        address, qualifier = server.stdout.readline().split()[-2:]
        (port,) = re.findall(rf"{ADDRESSES['node1']}\S*:(\d+) ", run("node1", "ss -tln"))
        self.assertIn(int(port), range(50000, 50256))
        on_each_host, judge = re.search(r"(datinfo .*) \| (.*)", block("| datinfo --job")).groups()
        (SHARED / "reports").write_text("".join(run(host, on_each_host) for host in ADDRESSES))
        self.assertRegex(run("node2", judge + " <reports"), "1 process")
        self.assertIn("hello to you too", run("node2", f"{MESSAGES} ofa-v2-soft {address} {qualifier}"))
        self.assertEqual(server.wait(100), 0)


if __name__ == "__main__":
    if sys.argv[1] != "--inside":
        if subprocess.run([*IN_NAMESPACES, "ip", "link", "add", "type", "veth"]).returncode != 0:
            sys.exit(SKIPPED)
        os.execvp("unshare", [*IN_NAMESPACES, sys.executable, "-B", __file__, "--inside", *sys.argv[1:]])
    BUILD, PREFIX, MESSAGES = map(os.path.abspath, sys.argv[2:5])
    unittest.main(argv=sys.argv[:1] + sys.argv[5:])
