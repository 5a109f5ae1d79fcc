"""The CARLA client side: connection, rig, route planner and traffic."""
