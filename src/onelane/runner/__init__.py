"""Carry out a run's effects in real time."""
