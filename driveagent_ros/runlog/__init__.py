"""The run folder: its schema, its reader, and what bears on its scores."""
