"""The target's side: refuse an old token."""
