"""The object encoder: a vision encoder that a CPU can train, and that reads what the tools return."""
