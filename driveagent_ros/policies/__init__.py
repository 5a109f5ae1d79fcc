"""The expert, the blind floor, and the choice of policy."""
