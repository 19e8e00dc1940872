"""Carry out runs' effects in virtual time."""
