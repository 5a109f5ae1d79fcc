"""Criteria, penalties and result files."""
