"""What a response's headers tell a browser, which a file on disk has to say by other means."""

import re
from urllib.parse import quote, unquote

from spider_base.markup.syntaxes import refresh
from spider_base.plugin import Page

FRAGMENT = "_fragment"  # A note: that of a redirect, with its "#". It replaces the link's own.
REFRESH = "_refresh"  # A note: the Refresh header, if it sends the browser to a URL.
FILE_NAME = "_file_name"  # A note: the name under which a browser would save a download.
_EXTENDED_NAME = re.compile(r"(?i)filename\*=utf-8'[\w-]*'([^;]*)")
_NAME = re.compile(r'(?i)filename=("[^"]*"|[^;]*)')
_IN_FRAGMENT = "%!$&*+,;=:@/?"


def note(page: Page) -> None:
    if page.location:
        _, mark, fragment = page.headers.get("location", "").partition("#")
        if mark:  # Headers are read as Latin-1, so this gives their bytes back.
            page.notes[FRAGMENT] = mark + quote(fragment, _IN_FRAGMENT, "latin-1", "replace")
    elif page.is_html:
        rule = page.headers.get("refresh") or _kept(page, REFRESH)
        if any(refresh(rule)):
            page.notes[REFRESH] = rule
    elif name := _file_name(page.headers.get("content-disposition", "")) or _kept(page, FILE_NAME):
        page.notes[FILE_NAME] = name


def _kept(page: Page, name: str) -> str:
    """A 304 need not repeat a header."""
    return str(page.previous.notes.get(name, "")) if page.not_modified and page.previous else ""


def _file_name(disposition: str) -> str:
    """As leniently as browsers read it: spaces need no quotes, and %20 is a space."""
    found = _EXTENDED_NAME.search(disposition) or _NAME.search(disposition)
    return unquote(found[1].strip('" ').encode("latin-1", "replace")) if found else ""
