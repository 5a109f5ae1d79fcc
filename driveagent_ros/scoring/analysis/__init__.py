"""Reading, merging and comparing result files."""
