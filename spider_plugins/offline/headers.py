"""What a response's headers tell a browser, which a file on disk has to say by other means."""

from contextlib import suppress
from email.message import EmailMessage
from urllib.parse import quote

from spider_base.markup.syntaxes import refresh
from spider_base.plugin import Page

FRAGMENT = "_fragment"  # A note: that of a redirect, with its "#". It replaces the link's own.
REFRESH = "_refresh"  # A note: the Refresh header, if it sends the browser to a URL.
FILE_NAME = "_file_name"  # A note: the name under which a browser would save a download.
_IN_FRAGMENT = "%!$&*+,;=:@/?"


def note(page: Page) -> None:
    if not page.is_html and (name := _file_name(page)):
        page.notes[FILE_NAME] = name
    if page.location:
        _, mark, fragment = page.headers.get("location", "").partition("#")
        if mark:  # Headers are read as Latin-1, so this gives their bytes back.
            page.notes[FRAGMENT] = mark + quote(fragment, _IN_FRAGMENT, "latin-1", "replace")
    elif page.is_html:
        rule = page.headers.get("refresh", "")
        if page.not_modified and page.previous:
            rule = rule or page.previous.notes.get(REFRESH, "")
        if any(refresh(rule)):
            page.notes[REFRESH] = rule


def _file_name(page: Page) -> str | None:
    if not (header := page.headers.get("content-disposition")):
        return page.previous.notes.get(FILE_NAME) if page.not_modified and page.previous else None
    message = EmailMessage()
    with suppress(ValueError, LookupError):
        message["Content-Disposition"] = header[:2000].encode("latin-1").decode(errors="replace")
        return message.get_filename()
    return None
