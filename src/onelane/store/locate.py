"""From a location, as `--store` gives it, to a store."""

from __future__ import annotations

import os
import sys

from onelane.errors import InputError, MissingExtraError, StoreError
from onelane.settings import is_clearly_a_file
from onelane.store.base import Store


def open_store(location: str) -> Store:
    """Return the store at a file path, a `postgresql://` address or an `http(s)://` address."""
    scheme, separator, _ = location.partition("://")
    scheme = scheme.lower() if separator else ""
    if scheme in ("http", "https"):
        from onelane.store.http.store import HttpStore

        return HttpStore(location)
    if scheme in ("postgres", "postgresql"):
        try:
            from onelane.store.postgres.store import PostgresStore
        except ModuleNotFoundError as error:
            raise MissingExtraError("a PostgreSQL store", "postgres") from error
        return PostgresStore(location)
    if separator:
        raise InputError(f"a store is a file path, postgresql://... or http(s)://..., not {scheme}://...")
    if "$" in location and not os.path.exists(location):
        raise InputError(f"the store {location} has a variable that nothing expanded; give its value")
    if not is_clearly_a_file(location):
        raise InputError(
            "the store looks like an address; begin it with postgresql:// or http(s)://, or a file with ./"
        )
    if sys.platform == "win32":
        raise StoreError("a file store needs Linux or macOS; on Windows, use WSL")
    from onelane.store.sqlite.store import SqliteStore

    return SqliteStore(location)
