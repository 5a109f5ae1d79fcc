"""A run of many episodes: its checks, its workers, its results, and replay."""
