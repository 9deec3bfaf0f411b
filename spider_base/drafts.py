"""A helper process that has a body to scan also writes it to a scratch file, its draft.

Writing takes a fifth of the crawl threads' core. Saving the page then only moves the draft.
"""

import os
from contextlib import suppress
from typing import Any

from spider_base.markup.scan import Scan, scan_page

_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def scan_and_write(body: bytes, draft: str, *more: Any) -> tuple[Scan, bool]:
    """The scan, and whether this call has written all of the draft."""
    found = scan_page(body, *more)
    with suppress(OSError):  # Saving meets it again, and tells.
        write_new(draft, body)
        return found, True
    return found, False


def write_new(path: str, content: bytes) -> None:
    file = os.open(path, _NEW_FILE, 0o666)  # open() makes three more system calls.
    try:
        left = memoryview(content)
        while left:
            left = left[os.write(file, left) :]
    finally:
        os.close(file)
