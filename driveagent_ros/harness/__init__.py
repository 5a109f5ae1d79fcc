"""Episodes, runs and the run folder."""
