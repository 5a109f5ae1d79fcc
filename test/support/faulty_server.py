"""A model and a detector behind one URL, which fail on the requests that a test chooses."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAULTS = ("400", "429", "500", "hang-up", "garbage", "silence")
CALL = (
    '<call_tool><tool_name>detect_3d_objects</tool_name><params>{"view_index": "front"}</params></call_tool>'
)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"data": [{"id": "driver"}], "model_loaded": True})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        fault, server.count = server.fault_at(server.count), server.count + 1
        if fault == "silence":
            server.closing.wait()
        elif fault == "garbage":
            self.answer(200, "<html>")
        elif fault and fault.isdecimal():
            self.answer(int(fault), {"error": {"message": "it is down"}})
        elif not fault and self.path.endswith("/detect"):
            self.answer(500, {"error": "No objects detected"})
        elif not fault:
            message = {"content": server.reply(body["messages"])}
            self.answer(200, {"choices": [{"message": message, "finish_reason": "stop"}]})

    def answer(self, status, body):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_arguments):
        pass


def by_pictures(messages):
    """Calls the detector if it is offered, then accelerates and gives a hash of all that it was shown."""
    asked = json.dumps(messages)
    if "detect_3d_objects" in asked and not any(message["role"] == "assistant" for message in messages):
        return f"<think_tool><description>{CALL}"
    plan = ["Accelerate, Straight"] * 4
    return f"{hashlib.sha256(asked.encode()).hexdigest()} <meta actions>{plan}</meta actions>"


@contextmanager
def faulty_server():
    """Set `fault_at`, from a request's number to one of FAULTS or None, and `reply`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.count = f"http://127.0.0.1:{server.server_port}", 0
        server.fault_at, server.reply, server.closing = lambda _number: None, by_pictures, threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
