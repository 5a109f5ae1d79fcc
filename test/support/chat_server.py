"""A scripted OpenAI-compatible chat server on loopback."""

import base64
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from driveagent_ros.agent.agent import GREY
from driveagent_ros.agent.backends.server import PROBE_QUESTION
from driveagent_ros.core import pictures

PLAN = f"<meta actions>{['Accelerate, Straight'] * 4}</meta actions>"
SILENCE, HANG_UP, DRIP = None, "hang up", "drip"


def says(text, finish_reason="stop", usage=None, **message):
    choice = {"message": {"content": text, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": usage}


def fails(status, message="no", headers=None):
    return status, {"error": {"message": message}}, {"retry-after-ms": "1"} if headers is None else headers


def images_of(body):
    parts = [p for m in body["messages"] if isinstance(m["content"], list) for p in m["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    return [pictures.decode(base64.b64decode(url.partition(",")[2])) for url in urls]


def is_probe(body):
    return body["messages"][0]["content"] == PROBE_QUESTION


def is_start(body):
    """Whether an agent sends it while it is made: a probe, or the run's own prompt with grey images."""
    shown = images_of(body)
    return is_probe(body) or (bool(shown) and all((image == GREY).all() for image in shown))


class Scripted(ThreadingHTTPServer):
    """Gives its `answers` in order, and then the last one again. `start_answers` serve an agent's start.

    Each is from `says` or `fails`, is SILENCE, HANG_UP or DRIP, or is a function of the request to one.
    """

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.listing = 200, {"data": [{"id": "only"}]}
        self.answers, self.asked, self.keys = [says(PLAN)], [], []
        self.start_answers, self.asked_at_start = [says(PLAN)], []
        self.closing = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(*self.server.listing)

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if is_start(body):
            answers, asked = server.start_answers, server.asked_at_start
        else:
            answers, asked = server.answers, server.asked
            server.keys.append(self.headers["Authorization"])
        asked.append(body)
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        answer = answer(body) if callable(answer) else answer
        if answer is SILENCE:
            server.closing.wait()
        elif answer is DRIP:
            self.send_response(200)
            self.end_headers()
            with suppress(OSError):
                while not server.closing.wait(0.02):
                    self.wfile.write(b" ")
        elif answer is not HANG_UP:
            self.answer(*answer)

    def answer(self, status, body, headers=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_arguments):
        pass


@contextmanager
def serving(*answers, port=0):
    with Scripted(port) as server:
        server.answers = list(answers) or server.answers
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
