"""Where groups are kept."""
