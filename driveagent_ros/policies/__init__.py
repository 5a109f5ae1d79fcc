"""The built-in policies, and the runner that loads and calls one."""
