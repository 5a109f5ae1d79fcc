"""Practice routes, and datasets made from drives."""
