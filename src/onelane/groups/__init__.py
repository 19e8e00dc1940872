"""Who holds a group, who waits and who is cancelled."""
