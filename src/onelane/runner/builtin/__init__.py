"""The built-in executor: `run` steps and a checkout, on this machine."""
