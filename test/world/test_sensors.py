"""Images on the wire, sensors that fail, and servers of another version."""

import threading
import zlib

import carla
import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image

from driveagent_ros.core import rig
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.messages import PolicyInfo
from driveagent_ros.nodes import convert
from driveagent_ros.world import mounted_sensors, sensor_group
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.connection import CarlaConnection, check_versions
from driveagent_ros.world.imu_gnss import ImuGnss

from support.closed_loop import Drive, Script
from support.closed_loop import drive as drive


@pytest.mark.parametrize("frame_id", ["", "a", "ab", "abc", "hero/rgb_front_optical", "caméra"])
def test_an_image_packed_for_the_wire_is_the_message_that_ros_would_make(frame_id):
    pixels = np.random.default_rng(0).integers(0, 255, (5, 14, 3), np.uint8)[:, ::2]
    header = convert.header(7_000_000_123, frame_id)
    assert deserialize_message(convert.image_cdr(header, pixels), Image) == convert.image(header, pixels)


class FrameRecorder(Script):
    profile = PolicyInfo(policy="watching", needs_views=True)

    def __init__(self):
        super().__init__({"0 s": "Stop, Straight"})
        self.frames, self.seen = [], []

    def step(self, frame):
        self.frames.append((frame.tick.decision_due, len(frame.views), frame.missing))
        if frame.views:
            self.seen.append((frame.tick.ego, [zlib.crc32(image) for image in frame.views.values()]))
        return super().step(frame)


def lose(monkeypatch, images):
    """The back camera's images of these ordinals never reach the harness. The warm-up has the first."""
    keep, count = sensor_group.SensorGroup._keep, iter(range(-1, 100))

    def lossy(self, name, data):
        if name == "rgb_back" and next(count) in images:
            monkeypatch.setattr(sensor_group, "WAIT_S", 1.0)
        else:
            keep(self, name, data)

    monkeypatch.setattr(sensor_group.SensorGroup, "_keep", lossy)


def test_a_lost_image_that_the_driver_needed_is_a_fault(drive, monkeypatch):
    lose(monkeypatch, {1})
    with pytest.raises(RunError, match="lost a frame of rgb_back"):
        drive("straight", driver := FrameRecorder(), seconds=1)
    assert driver.frames[0] == (True, 6, ()) and len(driver.frames) == 10


def test_a_camera_that_a_viewer_asks_for_late_does_not_cost_the_driver_its_own(drive, monkeypatch):
    lose(monkeypatch, {-1})
    monkeypatch.setattr(Drive, "wants_sensors", lambda self, frame: ["back"] * (frame == 10), raising=False)
    driver = FrameRecorder()
    driver.profile = PolicyInfo(policy="watching", needs_views=True, reads=("front",))
    drive("straight", driver, seconds=1)
    assert driver.frames[10][:2] == (True, 1)


def watched(drive, **options):
    """The images and places of a short drive in traffic, with the frames that the front camera sent."""
    driver, sent, keep = FrameRecorder(), [], sensor_group.SensorGroup._keep

    def counted(self, name, data):
        sent.extend([data.frame] * (name == "rgb_front"))
        keep(self, name, data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sensor_group.SensorGroup, "_keep", counted)
        patch.setattr(rig, "WIDTH_PX", 160)
        patch.setattr(rig, "HEIGHT_PX", 90)
        drive("straight", driver, seconds=1, traffic=True, **options)
    return driver.seen, sent


def test_a_drive_is_the_same_with_late_sockets_and_with_cameras_that_draw_every_frame(drive, monkeypatch):
    seen, sent = watched(drive)
    # One for the warm-up, one for each decision, and one for the frame that ends the drive.
    assert len(seen) == 2 and len(sent) == 4

    listen, listened = carla.ServerSideSensor.listen, []

    def listen_late(sensor, callback):
        listened.append(sensor.id)
        threading.Timer(0.4 * sensor.type_id.endswith("rgb"), listen, (sensor, callback)).start()

    monkeypatch.setattr(carla.ServerSideSensor, "listen", listen_late)
    monkeypatch.setattr(mounted_sensors, "ON_DEMAND", "what CARLA lacks")
    seen_again, sent = watched(drive)
    assert seen_again == seen
    assert 21 < len(sent) < 31 and len(listened) == len(set(listened))


def test_a_sensor_that_never_delivers_is_a_fault(drive, monkeypatch):
    monkeypatch.setattr(sensor_group, "WAIT_S", 0.9)
    lose(monkeypatch, range(-1, 100))
    with pytest.raises(RunError, match=r"sends nothing from .*rgb_back"):
        watched(drive)


def test_gnss_that_disagrees_with_the_map_is_caught(simulator):
    server = CarlaConnection(simulator, None)
    world = server.open_town("Gridford")
    actor_pool, roads = ActorPool(server.client, world), world.get_map()
    car = actor_pool.spawn("vehicle.lincoln.mkz_2020", roads.get_spawn_points()[0])
    elsewhere = carla.Map("elsewhere", roads.to_opendrive().replace("+lat_0=0", "+lat_0=0.001"))
    faults = []
    for conversion in (roads, elsewhere):
        imu_gnss = ImuGnss(actor_pool, car, conversion)
        faults.append(imu_gnss.check_gnss(sensor_group.warm_up(world.tick, imu_gnss)))
        imu_gnss.close()
    actor_pool.clear()
    server.release()
    assert faults[0] is None and faults[1].startswith("GNSS reads 111 m away")


@pytest.mark.parametrize("server", ["0.9.16", "0.9.16-12-g1234abc-dirty", "294096e"])
def test_a_server_of_the_same_release_or_built_from_source_is_accepted(server):
    assert check_versions("host:2000", server, "0.9.16") is None


@pytest.mark.parametrize(
    ("server", "fix"),
    [("0.9.15", "pip install carla==0.9.15` .on Python 3.10"), ("0.9.13", "Start a CARLA 0.9.16")],
)
def test_a_server_of_another_release_is_refused_with_both_versions_and_the_fix(server, fix):
    with pytest.raises(InputError, match=f"is CARLA {server}, and this client is 0.9.16.*{fix}"):
        check_versions("host:2000", server, "0.9.16")
