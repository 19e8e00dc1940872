"""Workflow text to model, expressions, events, and the state machine of one run."""
