"""Judges a logged drive: its near misses, the causes of its failures, and its words against the truth."""
