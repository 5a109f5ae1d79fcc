"""The processes that drive routes, and their supervision."""
