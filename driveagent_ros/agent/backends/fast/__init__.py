"""A faster decoder for well-known VLM families."""
