"""Tests a driver over many variations of a route."""
