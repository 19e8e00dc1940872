"""GitHub Actions' concurrency groups as a tool you own."""

__version__ = "0.1.0"
