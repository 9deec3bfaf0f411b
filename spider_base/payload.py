"""What a plug-in's link carries beside its URL: a method, a body, and notes for its page.

It travels as JSON with the task, so it lasts through a resume and reaches other workers.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote_plus, urlencode

MAX_SIZE = 2**20


class Payload(NamedTuple):
    method: str = "GET"
    content_type: str = ""
    body: str | None = None  # Its bytes, as Latin-1.
    meta: Any = None
    retry: bool = False  # It may be sent again, whatever its method.

    @staticmethod
    def of(method: str | None, value: Any, data: Any, meta: Any, retry: bool) -> "Payload":
        """From the arguments of `Page.follow`. Raises ValueError or TypeError."""
        body, content_type = data, "application/x-www-form-urlencoded"
        if value is not None:
            body, content_type = json.dumps(value, allow_nan=False), "application/json"
        elif isinstance(data, Mapping | list | tuple):
            body = urlencode(data, doseq=True)
        method = (method or ("GET" if body is None else "POST")).upper()
        if method not in ("GET", "POST", "PUT", "PATCH", "DELETE", "QUERY"):
            raise ValueError(f"follow() cannot send {method!r}")
        if (value is not None and data is not None) or (method == "GET" and body is not None):
            raise ValueError("follow() takes json or data, and neither with GET")
        if body is None:
            return Payload(method, "", None if method == "GET" else "", meta, retry)
        body = body.encode() if isinstance(body, str) else bytes(memoryview(body))
        return Payload(method, content_type, body.decode("latin-1"), meta, retry)

    def pack(self) -> str | None:
        packed = json.dumps(self, allow_nan=False)
        if len(packed) > MAX_SIZE:
            raise ValueError("a link's body and meta take more than 1 MB")
        return None if self == _NONE else packed

    @staticmethod
    def unpack(packed: str | None) -> "Payload":
        return Payload(*json.loads(packed)) if packed else _NONE

    @property
    def fragment(self) -> str:
        """A request is known by its URL and body, so this is put after the URL."""
        if self.method == "GET":
            return ""
        digest = hashlib.sha256((self.body or "").encode()).hexdigest()
        return f"#{self.method}-{digest[:16]}"

    def masked(self, secrets: Sequence[str]) -> "Payload":
        """With a mark in place of each of the conf's secrets, so that it can be written down."""
        body = self.body
        for number, spelling in enumerate(_spellings(secrets)) if body else ():
            body = body and body.replace(spelling, f"\uf8ff{chr(0x100 + number)}")
        return self._replace(body=body)

    def data(self, secrets: Sequence[str]) -> bytes:
        known = dict(enumerate(_spellings(secrets), 0x100))
        body = re.sub("\uf8ff(.)", lambda mark: known.get(ord(mark[1]), ""), self.body or "")
        return body.encode("latin-1")


_NONE = Payload()


def _spellings(secrets: Sequence[str]) -> list[str]:
    return [
        spelling
        for each in secrets
        for spelling in (each.encode().decode("latin-1"), quote_plus(each), json.dumps(each)[1:-1])
    ]
