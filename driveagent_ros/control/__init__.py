"""Plan execution: PID and pure pursuit."""
