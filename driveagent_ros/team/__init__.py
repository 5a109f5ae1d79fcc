"""What egos remember and tell each other. It knows nothing of the simulator."""
