"""Serves the live page to this machine: the page, its news and the routes' images, and no other file."""

import json
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote

from driveagent_ros.core.errors import InputError
from driveagent_ros.report.live_feed import Cursor, LiveFeed
from driveagent_ros.runlog.paths import RUN

# Any other name is a web site's, pointed at loopback. The port may be that of an SSH tunnel.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?", re.IGNORECASE)
PICTURE = re.compile(r"/(routes/[\w%+~-][\w%+~.-]*/pictures/[\w-]+\.jpg)", re.ASCII)
STARTING = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="1">'
    '<meta name="color-scheme" content="light dark"><link rel="icon" href="data:,"><title>driveagent</title>'
    '<p style="font-family:sans-serif">The run is starting. This page will follow it.</p>'
)
HTML, TEXT = "text/html; charset=utf-8", "text/plain; charset=utf-8"
# At the end, a page that has asked within WATCHED_S gets that long to hear of it, and then to load the rest.
WATCHED_S, QUIET_S, MAX_LINGER_S = 5.0, 1.5, 10.0


class _Server(ThreadingHTTPServer):
    def __init__(self, feed: LiveFeed) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.feed = feed
        self.answered_s = float("-inf")
        self.has_told_end = threading.Event()

    def linger(self) -> None:
        deadline_s = time.monotonic() + MAX_LINGER_S
        if time.monotonic() - self.answered_s < WATCHED_S and self.has_told_end.wait(WATCHED_S):
            while (left_s := min(self.answered_s + QUIET_S, deadline_s) - time.monotonic()) > 0:
                time.sleep(left_s)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):  # A page drops the images that it no longer wants.
            super().handle()

    def log_message(self, *_arguments: Any) -> None:
        """The terminal is the run's."""

    def do_GET(self) -> None:
        if not OWN_HOST.fullmatch(self.headers.get("Host", "")):
            return self._send(HTTPStatus.FORBIDDEN, TEXT, b"Ask for this page at 127.0.0.1 or localhost.")
        try:
            answer = self._answer()
        except (InputError, OSError, ValueError) as error:
            # A route that starts again has its files removed, perhaps while they are read.
            answer = HTTPStatus.SERVICE_UNAVAILABLE, TEXT, str(error).encode(errors="replace")
        return self._send(*answer)

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        feed, (path, _, query) = self.server.feed, self.path.partition("?")
        if path in ("/", "/report.html"):
            page = feed.page() if (feed.run_dir / RUN).exists() else STARTING
            return HTTPStatus.OK, HTML, page.encode(errors="replace")
        if path == "/live.json":
            asked = dict(parse_qsl(query))
            counts = [asked.get(name, "0") for name in ("ticks", "decisions")]
            if not all(count.isdecimal() for count in counts):
                return HTTPStatus.BAD_REQUEST, TEXT, b"ticks and decisions must be whole numbers."
            news = feed.news(Cursor(asked.get("route", ""), asked.get("version", ""), *map(int, counts)))
            self.server.answered_s = time.monotonic()
            if news["ended"]:
                self.server.has_told_end.set()
            return HTTPStatus.OK, "application/json", json.dumps(news, separators=(",", ":")).encode()
        if match := PICTURE.fullmatch(unquote(path)):
            picture = feed.run_dir.resolve() / match[1]
            if picture.is_file() and picture.resolve() == picture:  # No link is followed.
                return HTTPStatus.OK, "image/jpeg", picture.read_bytes()
        return HTTPStatus.NOT_FOUND, TEXT, b"The live report has no such file."

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)
        if status == HTTPStatus.OK:
            self.server.answered_s = time.monotonic()


@contextmanager
def serving(feed: LiveFeed) -> Iterator[str]:
    """Serves on a free port of loopback, and gives the address. On leaving, it tells an open page so."""
    with _Server(feed) as server:
        threading.Thread(target=server.serve_forever, name="live report", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            try:
                feed.end()
                server.linger()
            finally:
                server.shutdown()
