"""The privileged rule-based expert, and its variants."""
