"""The history pool and the vision tools."""
