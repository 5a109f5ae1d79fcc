"""Callbacks that write a route's folder."""
