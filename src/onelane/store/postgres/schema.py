"""Create and migrate the schema. Its version is the number of migrations that it has had, so only ever append one."""

from __future__ import annotations

from pathlib import Path

from onelane.errors import StoreError
from onelane.store.postgres.wire import StatementError, Wire

MIGRATIONS = ["001_groups.sql"]

_LOCK = 0x4F4E454C  # "ONEL"
_UNDEFINED = ("3F000", "42P01")  # no such schema, no such table
_GREETING = "SELECT (SELECT version FROM onelane.version), pg_backend_pid()"
# One message, so whoever wins the lock finishes even if its client freezes. The others then find nothing to do.
_MIGRATE = """
SELECT pg_advisory_xact_lock({});
DO $$ BEGIN
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'onelane') THEN
        CREATE SCHEMA onelane;
    END IF;
    IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'onelane' AND tablename = 'version') THEN
        CREATE TABLE onelane.version AS SELECT 0 AS version;
        ALTER TABLE onelane.version ADD PRIMARY KEY (version);
    END IF;
END $$;
DO {}
"""


def prepare(wire: Wire) -> None:
    """Make a new connection ready for use."""
    try:
        [[version, pid]] = wire.run(_GREETING)
    except StatementError as error:
        if error.sqlstate not in _UNDEFINED:
            raise
        version = pid = 0
    if int(version) < len(MIGRATIONS):
        wire.commit(_MIGRATE, _LOCK, _steps())
        [[version, pid]] = wire.run(_GREETING)
    require_known(wire, int(version))
    if int(pid) == wire.announced_pid:  # A pooler makes up the pid that it announces.
        wire.own_the_session()


def require_known(wire: Wire, version: int) -> None:
    if version > len(MIGRATIONS):
        raise StoreError(
            f"the store {wire.address.shown} was written by a newer release (format {version}, and this one knows "
            f"{len(MIGRATIONS)}); upgrade onelane"
        )


def _steps() -> str:
    steps = [
        f"IF (SELECT version FROM onelane.version) = {done} THEN\n{(Path(__file__).parent / name).read_text()}\n"
        f"UPDATE onelane.version SET version = {done + 1}; END IF;"
        for done, name in enumerate(MIGRATIONS)
    ]
    return f"BEGIN {' '.join(steps)} END"
