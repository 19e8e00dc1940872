"""Draw tickets over time."""
