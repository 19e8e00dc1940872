"""From a `postgresql://` address to a connection, with the password kept out of every message."""

from __future__ import annotations

import os
import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from onelane.errors import InputError, StoreError, StoreUnavailableError

# A parameter's default, and the variable by which libpq lets a user set it.
_DEFAULTS = {
    "connect_timeout": ("5", "PGCONNECT_TIMEOUT"),
    "target_session_attrs": ("read-write", "PGTARGETSESSIONATTRS"),
    "application_name": ("onelane", "PGAPPNAME"),
}
# libpq gives no error code for a failed login. Anything that is not known to be lasting is worth another try.
_LASTING = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|does not exist|no such (database|user)"
    r"|permission denied for|not permitted to log in|certificate|does not support SSL|invalid .*(value|port)|bad value"
)
_ENCODING_ADVICE = "in a user name or password, write @ as %40, / as %2F, % as %25 and a space as %20"


class Address:
    def __init__(self, location: str) -> None:
        rest = location.partition("://")[2]
        # libpq would take the tail of such a password for a host or a database, and show it in its errors.
        if "@" in re.sub(r"^[^@/]*@", "", rest):
            raise InputError(f"the store's address has a misplaced @: {_ENCODING_ADVICE}")
        try:
            given = conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, UnicodeError):
            form = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE"
            raise InputError(f"the store's address is not of the form {form}; {_ENCODING_ADVICE}") from None
        defaults = {name: value for name, (value, variable) in _DEFAULTS.items() if variable not in os.environ}
        self._parameters: dict[str, Any] = defaults | given | {"client_encoding": "UTF8"}
        parts = {"user": "{}@", "host": "{}", "port": ":{}", "dbname": "/{}"}
        self.shown = "postgresql://" + "".join(form.format(given[key]) for key, form in parts.items() if key in given)

    def connect(self) -> psycopg.Connection[Any]:
        try:
            return psycopg.connect(autocommit=True, **self._parameters)
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").strip()
            if _LASTING.search(cause):
                advice = "check its address, and that the database and the user exist"
                advice = "check the user, and its password in ~/.pgpass" if "password" in cause else advice
                raise StoreError(f"the store {self.shown} cannot be opened ({cause}); {advice}") from None
            raise self.unavailable(cause) from None

    def unavailable(self, cause: str) -> StoreUnavailableError:
        return StoreUnavailableError(f"the store {self.shown} is unavailable ({cause})")
