"""Finds pages that need no rewriting, as is usual in a manual."""

import posixpath
import re
from collections.abc import Mapping

from spider_base.markup.formats import encoding_matters
from spider_base.plugin import Page, Result
from spider_base.urls import netloc_of, origin_of

_PLAIN = "_plain"  # A note: each href is a file's relative name, or on another site.
_HREFS = re.compile(r"(?:(?:(?:https?://|mailto:).*+|(?:[\w.-]++/)*+[\w.-]++|)\n)*+", re.ASCII)
_EDITED = b"<base <form <template integrity= crossorigin security-pol srcdoc _next/ \0".split()
_UTF_8 = re.compile(rb"""<(?:meta[^<>]*charset|\?xml[^<>]*encoding)=["']?utf-8""")


def note(page: Page) -> None:
    if not page.is_html or page.rendered or page.failure or page.size is None:
        return
    if page.not_modified and page.previous:
        is_plain = _PLAIN in page.previous.notes
    else:
        hrefs = "\n".join(map("\n".join, page.scan().hrefs.values())) + "\n"
        is_plain = netloc_of(page.url) not in hrefs and bool(_HREFS.fullmatch(hrefs))
    if is_plain:
        page.notes[_PLAIN] = 1


def is_fine(result: Result, name: str, targets: Mapping[str, str | None], body: bytes) -> bool:
    """Whether its links lead to the right files as they are."""
    if _PLAIN not in result.notes:
        return False
    root = origin_of(result.url) + "/"
    if name != (path := result.url[len(root) :]):
        links_to_itself = any(result.url in urls for urls in result.links.found.values())
        if links_to_itself or posixpath.dirname(name) != posixpath.dirname(path):
            return False
    for url, target in targets.items():
        if url != result.url and target != (url[len(root) :] if url.startswith(root) else None):
            return False
    lower, kind = body.lower(), (result.content_type or "").lower()
    is_declared = _UTF_8.search(lower, 0, 1024) and kind.partition("charset=")[2] in ("", "utf-8")
    lacks_charset = not is_declared and encoding_matters(body, kind)
    return not lacks_charset and not any(map(lower.__contains__, _EDITED))
