"""Two network namespaces joined by a veth pair, with no way out: a machine and its neighbour."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import pytest

ADDRESS, NEIGHBOUR_ADDRESS = "192.0.2.1", "192.0.2.2"
HOLD = "sh", "-c", "echo ready; exec cat"
PROBE = """
import socket, sys
for port in sys.argv[2:]:
    with socket.socket() as link:
        link.settimeout(0.5)
        if not link.connect_ex((sys.argv[1], int(port))):
            print(port)
"""


@dataclass(frozen=True)
class Listener:
    protocol: str
    host: str
    """With `%lo` after it, if the socket is bound to that device."""
    port: int
    pid: int

    @property
    def is_on_loopback(self):
        return self.host.endswith("%lo") or self.host in ("127.0.0.1", "[::1]", "[::ffff:127.0.0.1]")


class Namespace:
    def __init__(self, pid):
        self.pid = pid
        as_root = ["--user", "--preserve-credentials"] if os.geteuid() else []
        self.prefix = ["nsenter", f"--target={pid}", "--net", *as_root]

    def run(self, *command):
        words = [*self.prefix, *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, check=True).stdout

    def reaches(self, host, ports):
        """Returns those of the TCP ports that answer."""
        return set(map(int, self.run(sys.executable, "-IS", "-c", PROBE, host, *ports).split()))

    def listeners(self):
        for line in self.run("ss", "--no-header", "-lntup").splitlines():
            words, owner = line.split(), re.search(r"pid=(\d+)", line)
            host, _, port = words[4].rpartition(":")
            if owner:
                yield Listener(words[0], host, int(port), int(owner[1]))


@contextmanager
def two_machines():
    if missing := [tool for tool in ("unshare", "nsenter", "setpriv", "ip", "ss") if not shutil.which(tool)]:
        pytest.skip(f"network namespaces need {', '.join(missing)}")
    with ExitStack() as exits:

        def hold(*command):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            holder = exits.enter_context(subprocess.Popen([*command, *HOLD], text=True, **pipes))
            if not holder.stdout.readline():
                pytest.skip(f"this system allows no network namespace: {holder.stderr.read().strip()}")
            return Namespace(holder.pid)

        machine = hold("unshare", "--net", *(["--map-root-user"] if os.geteuid() else []))
        neighbour = hold(*machine.prefix, "unshare", "--net")
        try:
            machine.run(*f"ip link add eth0 type veth peer name eth0 netns {neighbour.pid}".split())
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this system has no veth devices: {error.stderr.strip()}")
        for namespace, address in (machine, ADDRESS), (neighbour, NEIGHBOUR_ADDRESS):
            namespace.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
            for device in "lo", "eth0":
                namespace.run("ip", "link", "set", device, "up")
            namespace.run("ip", "route", "add", "224.0.0.0/4", "dev", "eth0")
        yield machine, neighbour
