"""Closed-loop CARLA evaluation and a ROS 2 bridge for vision-language driving agents."""

__version__ = "0.1.0"
