"""Helpers and fixtures that the tests share."""
