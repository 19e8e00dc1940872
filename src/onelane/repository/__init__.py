"""Git, workflow files and onelane.toml on disk."""
