"""Plain types, geometry and the lane map. No carla, rclpy or torch."""
