"""Open-loop evaluation on a dataset."""
