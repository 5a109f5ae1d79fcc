"""Runs a command cut off from the network, as the tests are: some start a stock CARLA Traffic Manager."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

INSIDE = "--inside"
SET_INTERFACE_FLAGS, UP = 0x8914, 0x1


def unshare_command() -> list[str] | None:
    command = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    allowed = (
        shutil.which("unshare") and not subprocess.run([*command, "true"], capture_output=True).returncode
    )
    return command if allowed else None


def main(command: list[str]) -> None:
    os.environ.update(HF_HUB_OFFLINE="1", ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if command[0] == INSIDE:
        command = command[1:]
        with socket.socket() as handle:
            fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sH", b"lo", UP).ljust(40, b"\0"))
    elif prefix := unshare_command():
        command = [*prefix, sys.executable, __file__, INSIDE, *command]
    else:
        print("No private network here: a stock Traffic Manager's port is open meanwhile.", file=sys.stderr)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
