"""Colours that the page and the video share."""

from driveagent_ros.core.actions import Speed

SPEED_COLOURS = {
    Speed.ACCELERATE: "#3fbf7f",
    Speed.KEEP: "#5aa9f0",
    Speed.DECELERATE: "#f0b03c",
    Speed.STOP: "#f2706a",
}
