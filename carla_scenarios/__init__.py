"""Our own towns and routes."""
