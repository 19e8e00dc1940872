"""Hold a ticket around code or a command."""
