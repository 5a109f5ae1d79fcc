"""Camera images of the embedded server, drawn on the CPU."""
