"""Keep secrets out of whatever is shown or stored."""

from __future__ import annotations

import base64
import json
from urllib.parse import quote


class Masks:
    """The secrets of one run. Safe from any thread."""

    def __init__(self) -> None:
        self._texts: set[str] = set()

    def add(self, secret: str) -> None:
        """Hide a value, each of its lines, and the encodings that tools commonly print."""
        data = secret.encode(errors="surrogateescape")
        forms = [*secret.splitlines(), json.dumps(secret)[1:-1], quote(data, safe="")]
        # Base64 spells a value in three ways, by what stands before it. The letters at its ends mix with neighbours.
        for lead in range(3):
            own = base64.b64encode(bytes(lead) + data).decode()[(lead * 4 + 2) // 3 : (lead + len(data)) * 4 // 3]
            forms += [own] if len(own) >= 8 else []
        if secret.strip():
            self._texts.update({form.strip() for form in forms} - {""})

    @property
    def longest(self) -> int:
        return max(map(len, self._texts.copy()), default=0)

    def hide(self, text: str) -> str:
        """Secrets that overlap are hidden as one, so that no part of either shows."""
        spans = []
        for secret in self._texts.copy():
            at = -1
            while (at := text.find(secret, at + 1)) >= 0:
                spans.append((at, at + len(secret)))
        pieces, done = [], 0
        for start, end in sorted(spans):
            if start >= done:
                pieces += [text[done:start], "***"]
            done = max(done, end)
        return "".join([*pieces, text[done:]])
