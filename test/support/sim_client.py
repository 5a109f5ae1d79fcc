"""A stock client of the embedded server, for the tests of that server."""

import queue
import time

import carla
import numpy as np
import pytest
from carla import Location, Transform

TICK_S = 0.05
LINCOLN = "vehicle.lincoln.mkz_2020"


class SimClient:
    """A synchronous client, with short ways to say what every test says."""

    def __init__(self, address):
        host, port = address.split(":")
        self.client = carla.Client(host, int(port), worker_threads=2)
        self.client.set_timeout(60)
        self.client.get_world().apply_settings(carla.WorldSettings(True, False, TICK_S))
        self.sensors = []

    def load(self, town):
        self.world = self.client.load_world(town, reset_settings=False)
        self.roads = self.world.get_map()
        self.start = self.roads.get_spawn_points()[0]
        self.tick()

    def tick(self, duration_s=TICK_S):
        for _ in range(round(duration_s / TICK_S)):
            self.world.tick()

    def ahead(self, x_m, z_m=0.0):
        return Transform(self.start.transform(Location(x_m, 0, z_m)), self.start.rotation)

    def blueprint(self, type_id, **attributes):
        blueprint = self.world.get_blueprint_library().find(type_id)
        for name, value in attributes.items():
            blueprint.set_attribute(name, str(value))
        return blueprint

    def spawn(self, type_id=LINCOLN, at=None, **attributes):
        actor = self.world.spawn_actor(self.blueprint(type_id, **attributes), at or self.start)
        self.tick(0.5)
        return actor

    def listen(self, type_id, carrier, at=None, how=carla.AttachmentType.Rigid, **attributes):
        sensor = self.world.spawn_actor(
            self.blueprint(type_id, **attributes), at or Transform(), carrier, how
        )
        readings = queue.Queue()
        sensor.listen(readings.put)
        self.sensors.append(sensor)
        return readings

    def read(self, readings):
        while readings.empty():  # Its socket may have yet to connect.
            self.world.tick()
        frame = self.world.tick()
        while (reading := readings.get(timeout=30)).frame < frame:
            pass
        return reading

    def close(self):
        if self.sensors:
            # The client can abort if a sensor stops while its data is arriving. A call waits for the step.
            self.world.get_settings()
            time.sleep(0.1)
        for sensor in self.sensors:
            sensor.stop()
        self.world.apply_settings(carla.WorldSettings())
        if self.sensors:
            time.sleep(0.3)  # The client can abort if it ends just after a sensor stops.


@pytest.fixture
def sim(simulator):
    sim = SimClient(simulator)
    sim.load("Gridford")
    yield sim
    sim.close()


def pixels(image):
    return np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4)
