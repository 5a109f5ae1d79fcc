"""Runs the server check in a child process.

When a server dies, its client either crashes, or waits out its time-out where no signal can reach it.
"""

import multiprocessing
import signal
import socket
from collections.abc import Generator
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from driveagent_ros.core.errors import InputError, NoServer, RunError
from driveagent_ros.harness.server_check import CHECKS, Finding, ServerCheck, ServerReport
from driveagent_ros.world.connection import CLEANUP_TIMEOUT_S, CONNECT_TIMEOUT_S, parse_address


class Crashed(RunError):
    """The server or its client died during the check."""


def reports(address: str, town: str) -> Generator[ServerReport, None, None]:
    """The report with no finding, and then with one more each time."""
    try:
        # It sends nothing, so it becomes readable only when the server closes it.
        server = socket.create_connection(parse_address(address), CONNECT_TIMEOUT_S)
    except OSError as error:
        raise NoServer(f"No CARLA server answers at {address} ({error}).") from error
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("spawn").Process(target=_check, args=(address, town, theirs))
    child.start()
    theirs.close()
    try:
        yield (report := _receive(ours, server, child))
        try:
            while not report.is_finished:
                yield (report := _receive(ours, server, child))
        except Crashed as error:
            yield report.with_finding(Finding.unfinished(CHECKS[len(report.findings)], str(error)))
    finally:
        # This lets it restore the server's settings.
        child.terminate()
        child.join(2 * CLEANUP_TIMEOUT_S)
        child.kill()
        server.close()


def _receive(pipe: Connection, server: socket.socket, child: BaseProcess) -> ServerReport:
    """Returns the child's next report, or raises the error that it sent."""
    if pipe not in wait([pipe, server]):
        child.kill()
        raise Crashed("The server closed the connection, and has probably crashed.")
    try:
        message: ServerReport | Exception = pipe.recv()
    except EOFError as error:
        raise Crashed("The client crashed.") from error
    if isinstance(message, Exception):
        raise message
    return message


def _check(address: str, town: str, parent: Connection) -> None:
    # Ctrl-C reaches both processes, and a second interruption would cut the clean-up short.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            check = ServerCheck(address, town)
            parent.send(report := check.report)
            with closing(check.findings()) as findings:
                for finding in findings:
                    parent.send(report := report.with_finding(finding))
        except NoServer:
            parent.send(NoServer(f"What listens at {address} does not answer as a CARLA server."))
        except (InputError, RunError) as error:
            parent.send(error)
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
