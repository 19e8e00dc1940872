"""The store of one machine: a SQLite file, with no daemon and no lease."""
