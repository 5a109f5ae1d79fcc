"""The built-in policies, and the runner that chooses among them."""
