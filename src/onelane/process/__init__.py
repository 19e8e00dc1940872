"""Start a command, and be certain that it has stopped."""
