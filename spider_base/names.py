"""Parts of URLs as names that Linux, macOS and Windows all take."""

import hashlib
import re
import unicodedata
from itertools import product
from urllib.parse import quote, unquote

_PLAIN = re.compile(r"[a-z0-9_-]([a-z0-9_.,+=@()-]{0,58}[a-z0-9_-])?", re.IGNORECASE | re.ASCII)
_UNFIT = re.compile(r'[<>:"/\\|?*~%\ufffd]|^[. ]|[. ]$')
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\ufffd]|^[. ]|[. ]$|^$')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\.|$)")
_PAIRS = list(map("".join, product("abcdefghijklmnopqrstuvwxyz234567", repeat=2)))
_MAX_PART = 80  # Bytes in one name.
_MAX_OWN = 240  # File systems take 255.


def hash_tag(text: str) -> str:
    """The first ten characters of the digest in base 32. b32encode takes three times as long."""
    bits = int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])
    return "~" + "".join([_PAIRS[bits >> shift & 1023] for shift in (46, 36, 26, 16, 6)])


def safe_name(segment: str) -> tuple[str, bool]:
    """A name that all file systems take, and whether this is the only segment that gives it."""
    if _PLAIN.fullmatch(segment) and not _DEVICE.match(segment):
        return segment, segment == segment.lower()
    text = unicodedata.normalize("NFC", unquote(segment))
    text = "".join(character if character.isprintable() else "_" for character in text)
    text = _UNFIT.sub("_", text.encode()[:_MAX_PART].decode(errors="ignore"))
    if not text or _DEVICE.match(text):
        text = "_" + text
    one_case = text.upper().casefold() == text
    return text, one_case and quote(text, safe="!$&'()+,;=@[]") == segment


def own_name(segment: str) -> str | None:
    """The segment as people read it, if a file can have that name. No page gets to write .git/."""
    text = unquote(segment)
    is_unfit = text != ".well-known" and (_FORBIDDEN.search(text) or _DEVICE.match(text))
    return None if is_unfit or not text.isprintable() or len(text.encode()) > _MAX_OWN else text
