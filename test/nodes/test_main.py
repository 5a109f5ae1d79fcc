"""Tests of the nodes' executables."""

import sys

from support.ros_graph import ros as ros

READ_PARAMETERS = """
import os, time
from driveagent_ros.nodes import main

destroy = main.RecordNode.destroy_node

def look_then_destroy(node):
    time.sleep(5)
    print("nodes", node.get_node_names())
    destroy(node)

main.RecordNode.destroy_node = look_then_destroy
print(main._given_parameters("bridge", main.Settings), os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE"))
"""


def test_the_node_that_reads_the_bridges_parameters_finds_no_peers(ros):
    """Fast DDS can crash when a node is destroyed while its peers discover it."""
    ros.env["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    output = ros.start(sys.executable, "-c", READ_PARAMETERS, "--ros-args", "-p", "seed:=7").finish()
    assert output.splitlines() == ["nodes ['bridge']", "{'seed': 7} LOCALHOST"]
