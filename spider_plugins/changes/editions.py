"""A saved body's file and its text, whether it is still in pages/ or has moved to history/."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spider_base.markup.formats import Format, decode, encoding_of, identify
from spider_base.markup.scan import UTF_8
from spider_base.plugin import Result


class Edition(NamedTuple):
    name: str  # In the output folder.
    body: bytes
    content_type: str | None

    def lines(self) -> list[str]:
        from spider_base.markup.tree import parse_html, shown_lines  # Most crawls never load lxml.

        return shown_lines(parse_html(decode(self.body, encoding_of(self.body, self.content_type))))


def is_html(result: Result) -> bool:
    return identify(result.task, result.content_type or "", b"")[1] is Format.HTML


def edition_of(folder: Path, saved: Result | None) -> Edition | None:
    """None unless it is HTML, and its very bytes are still there."""
    if not (saved and saved.path and is_html(saved)):
        return None
    if drawn := saved.drawn:
        with suppress(OSError):
            return Edition(drawn, (folder / drawn).read_bytes(), UTF_8)
    if edition := _read(folder, saved.path, saved):
        return edition
    runs = sorted((each.name for each in folder.glob("history/*")), reverse=True)
    names = (f"history/{run}/{saved.path.removeprefix('pages/')}" for run in runs)
    return next(filter(None, (_read(folder, name, saved) for name in names)), None)


def _read(folder: Path, name: str, saved: Result) -> Edition | None:
    with suppress(OSError):
        body = (folder / name).read_bytes()
        if hashlib.sha256(body).hexdigest() == saved.sha256:
            return Edition(name, body, saved.content_type)
    return None
