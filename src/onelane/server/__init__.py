"""The HTTP API, its pages, metrics and authentication."""
