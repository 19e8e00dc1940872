"""From a location, as `--store` gives it, to a store."""

from __future__ import annotations

import os
import re
import sys

from onelane.errors import InputError, MissingExtraError, StoreError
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
    if _is_mistaken_for_a_file(location):
        raise InputError(
            "the store looks like an address; begin it with postgresql:// or http(s)://, or a file with ./"
        )
    if "$" in location and not os.path.exists(location):
        raise InputError(f"the store {location} has a variable that nothing expanded; give its value")
    if sys.platform == "win32":
        raise StoreError("a file store needs Linux or macOS; on Windows, use WSL")
    from onelane.store.sqlite.store import SqliteStore

    return SqliteStore(location)


def _is_mistaken_for_a_file(location: str) -> bool:
    """Taken for a file, an address would be a private store, and so no lock at all."""
    if location.startswith(("/", "./", "../", "~")):
        return False
    if re.fullmatch(r"[\w-]+", location):
        return not os.path.exists(location)  # A host such as db1
    endings = "com|net|org|dev|app|cloud|internal|local|lan|corp|svc|(?!db)[a-z]{2}"
    host = rf"localhost|[0-9.]{{7,}}|[\w.-]+\.({endings})"
    with_port = r"([^/]*@)?[\w.-]+:[0-9]+"
    keywords = r"(.* )?(host|dbname|service) ?=.*"
    return bool(re.fullmatch(rf"(https?|postgres|postgresql):.*|({with_port}|{host})(/.*)?|{keywords}", location))
