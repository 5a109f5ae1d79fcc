"""The DetAny3D client, against a loopback server that answers as upstream's does."""

import base64
import contextlib
import json
import logging
import math
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from hypothesis import given

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.messages import ToolRequest
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools.detection import DetectionTool
from driveagent_ros.tools.server import ToolServer

from support import samples, tool_calls

FOCAL_PX = 448 / math.tan(math.radians(35))  # Of the front camera, in the server's 896 x 504 image.
DRIPPING = 200, "a byte at a time, for ever"
RED = (200, 0, 0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers["Authorization"], body and json.loads(body)))
        reply = self.server.replies[self.path.split("?")[0].rsplit("/", 1)[1]]
        if reply is None:
            self.server.finished.wait()
            return
        self.send_response(reply[0])
        self.end_headers()
        with contextlib.suppress(OSError):
            while reply is DRIPPING and not self.server.finished.wait(0.1):
                self.wfile.write(b" ")
            self.wfile.write(reply[1] if isinstance(reply[1], bytes) else json.dumps(reply[1]).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.seen, server.finished = [], threading.Event()
        server.replies = {"health": (200, {"status": "healthy", "model_loaded": True}), "detect": found()}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


def found(box=(2.0, 0.85, 20.0, 1.9, 1.5, 4.5, 0.3), focal_px=FOCAL_PX, labels=("car",)):
    lens = [[focal_px, 0, 448], [0, focal_px, 252], [0, 0, 1]]
    return 200, {"num_objects": 1, "bboxes_3d": [box], "labels": labels, "camera_matrix": [lens]}


def tool_server(url, **settings):
    return ToolServer(DetectionTool, ToolSettings(detector=url, **settings))


def detect(tool_server, view="front", **params):
    moment = {"episode": "test", "frame": 0, "call": 0, "stamp_ns": 0, "seen_size_px": (672, 364)}
    picture_png = pictures.encode(samples.plain(RED))
    return tool_server.serve(
        ToolRequest(**moment, view=view, picture_png=picture_png, params={"view_index": view, **params})
    )


def test_the_request_holds_the_image_the_standard_classes_and_the_phrases(server):
    detect(tool_server(server.url), object_text="Cone . car . road barrier")
    path, _, body = server.seen[-1]
    assert path == "/detect"
    assert body["text_prompt"] == (
        "car . truck . bus . motorcycle . bicycle . person . pedestrian . traffic sign . cone . road barrier"
    )
    assert np.allclose(pictures.decode(base64.b64decode(body["image"])), RED, atol=3)


def test_a_box_arrives_in_the_ego_frame_and_is_drawn_where_it_stands(server):
    result = detect(tool_server(server.url))
    (car,) = result.detections
    assert car.centre_ego_m == pytest.approx((20.8, -2.0, 0.75))
    assert (car.size_m, car.yaw_ego_rad) == ((4.5, 1.9, 1.5), pytest.approx(-0.3))
    rows, columns = np.nonzero(pictures.decode(result.picture_png)[..., 1] > 200)
    assert columns.min() < 914 < columns.max() < 1030 and rows.max() == pytest.approx(555, abs=6)


def test_a_side_view_turns_the_box_with_its_camera(server):
    server.replies["detect"] = found((0.0, 0.85, 10.0, 1.9, 1.5, 4.5, math.radians(55)))
    (car,) = detect(tool_server(server.url), "front_left").detections
    assert car.centre_ego_m == pytest.approx((6.01, 8.74, 0.75), abs=0.01)
    assert car.yaw_ego_rad == pytest.approx(0)


def test_a_wrongly_guessed_lens_is_corrected(server):
    server.replies["detect"] = found((2.0, 0.85, 30.0, 1.9, 1.5, 4.5, 0.0), 1.5 * FOCAL_PX)
    assert detect(tool_server(server.url)).detections[0].centre_ego_m == pytest.approx((20.8, -2.0, 0.75))


def test_an_empty_scene_is_no_failure(server):
    server.replies["detect"] = 500, {"error": "No objects detected"}
    result = detect(tool_server(server.url))
    assert (result.failed, result.text) == (False, "Nothing was found.")
    assert (pictures.decode(result.picture_png) == RED).all()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((500, {"error": "CUDA out\nof memory"}), "HTTP 500: CUDA out of memory"),
        ((502, b"<html>"), "HTTP 502: Bad Gateway"),
        ((200, b"[1]"), "not a list of boxes"),
        (found(labels=()), "not a list of boxes"),
        (found(box=[math.nan] * 7), "not a list of boxes"),
        (found(focal_px=0), "not a list of boxes"),
    ],
)
def test_a_bad_reply_is_a_fault(server, reply, words):
    server.replies["detect"] = reply
    with pytest.raises(ServerError, match=words):
        detect(tool_server(server.url))


@pytest.mark.parametrize("reply", [None, DRIPPING])
def test_a_silent_or_dripping_server_is_given_up_on(server, reply):
    server.replies["detect"] = reply
    with pytest.raises(ServerError, match="did not answer within 1 s"):
        detect(tool_server(server.url, tool_timeout_s=1))


@pytest.mark.parametrize(
    ("health", "words"),
    [((200, {"status": "healthy", "model_loaded": False}), "no model loaded"), ((404, b""), "HTTP 404")],
)
def test_a_failed_health_check_keeps_the_run_from_starting(server, health, words):
    server.replies["health"] = health
    with pytest.raises(ServerError, match=words):
        tool_server(server.url)


def test_credentials_reach_the_server_and_nothing_else(server, caplog):
    caplog.set_level(logging.INFO)
    server.replies["detect"] = 503, b""
    tool = tool_server(server.url.replace("//", "//ada:hunter%402@") + "/v1/")
    with pytest.raises(ServerError) as fault:
        detect(tool)
    assert server.seen[-1][:2] == ("/v1/detect", f"Basic {base64.b64encode(b'ada:hunter@2').decode()}")
    assert tool.offer.provider == f"DetAny3D at {server.url}/v1"
    assert "hunter" not in str(fault.value) + caplog.text


def test_a_key_in_the_query_is_sent_but_not_named(server):
    assert tool_server(f"{server.url}?key=hunter2").offer.provider == f"DetAny3D at {server.url}"
    assert server.seen[0][0] == "/health?key=hunter2"


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("http://ada:hunter2@127.0.0.1:{}", "cannot be reached"),
        ("http://127.0.0.1:hunter2", "malformed"),
        ("http://127.0.0.1:{}/hunter2@127.0.0.1", "malformed"),
        ("http://ada:hunter2@127.0.0.1:99999", "malformed"),
        ("http://", "malformed"),
    ],
)
def test_a_url_that_does_not_work_is_reported_without_its_password(url, words):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises((InputError, ServerError), match=words) as refusal:
            tool_server(url.format(deaf.getsockname()[1]))
    assert "hunter2" not in str(refusal.value)


def test_no_call_raises(server):
    tools = tool_calls.toolbox(detector=server.url)

    @tool_calls.seeded(40)
    @given(tool_calls.calls([tool_calls.DETECT]))
    def check(call):
        tool_calls.survives(tools, [call])

    check()
    assert len(server.seen) > 5
