"""Downloads that broke off, kept in .downloads/ so that Range can fetch the rest.

Two editions are never spliced: the rest is taken only if it comes with the validator and the
length that the first part had.
"""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from email.utils import parsedate
from pathlib import Path
from typing import NamedTuple

from urllib3 import HTTPHeaderDict

from spider_base.messages import Request, Response
from spider_base.output.folder import Folder

_FOLDER = ".downloads"
_LEAST_SIZE = 256 * 1024  # A smaller body is quicker to fetch anew.
_CONTENT_RANGE = re.compile(r"(?i)bytes (\d{1,20})-\d+/(\d{1,20})")


class Partial(NamedTuple):
    path: Path
    validator: str
    length: int
    size: int = 0  # What is there of it.

    def is_continued_by(self, response: Response) -> bool:
        span = _CONTENT_RANGE.fullmatch(response.headers.get("content-range", ""))
        fits = span and (int(span[1]), int(span[2])) == (self.size, self.length)
        return bool(fits) and _validator(response.headers) == self.validator


def _validator(headers: HTTPHeaderDict) -> str | None:
    """A strong one, by RFC 9110, of a body that is sent as it is."""
    if headers.get("content-encoding", "identity").lower() != "identity":
        return None
    if tag := headers.get("etag"):
        return None if tag.startswith("W/") else tag
    modified = headers.get("last-modified", "")
    # A file that was changed in the very second in which it was sent may change again in it.
    return modified if parsedate(modified) and modified != headers.get("date") else None


def _name(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


class Partials:
    def __init__(self, folder: Folder) -> None:
        self._folder, self._path = folder, folder.path / _FOLDER
        self._known = {path.stem for path in self._path.glob("*.json")}
        self.refused: set[str] = set()  # URLs whose servers have sent a rest that does not fit.

    def _partial(self, url: str, validator: str, length: int) -> Partial:
        return Partial(
            self._path / f"{_name(url)}-{_name(f'{validator} {length}')}", validator, length
        )

    def ask_for_rest(self, request: Request) -> Partial | None:
        if not self._known or request.method != "GET" or _name(request.url) not in self._known:
            return None
        with suppress(OSError, ValueError, TypeError):
            facts = json.loads((self._path / f"{_name(request.url)}.json").read_bytes())
            partial = self._partial(request.url, *facts)
            if size := min(partial.path.stat().st_size, partial.length - 1):
                request.headers.update({"Range": f"bytes={size}-", "If-Range": partial.validator})
                request.headers["Accept-Encoding"] = "identity"
                return partial._replace(size=size)
        return None

    def begin(self, request: Request, response: Response) -> Partial | None:
        """Where to keep this body, if its rest could be asked for."""
        self.discard(request.url)
        length = response.length or 0
        if length < _LEAST_SIZE or request.method != "GET" or response.status != 200:
            return None
        validator = _validator(response.headers)
        if (
            not validator
            or request.url in self.refused
            or response.headers.get("accept-ranges", "").lower() == "none"
        ):
            return None
        name = _name(request.url)
        self._folder.write(f"{_FOLDER}/{name}.json", json.dumps([validator, length]).encode())
        self._known.add(name)
        return self._partial(request.url, validator, length)

    def discard(self, url: str) -> None:
        if self._known and (name := _name(url)) in self._known:
            self._known.discard(name)
            for path in self._path.glob(f"{name}*"):
                path.unlink(missing_ok=True)

    def clear(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
