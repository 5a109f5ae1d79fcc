"""Camera pictures of the embedded server, drawn on the CPU."""
