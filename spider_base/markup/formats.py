"""What kind of body this is, and in which encoding, as a browser would tell."""

import codecs
import gzip
import io
import re
import zlib
from contextlib import suppress
from enum import Enum, auto

from w3lib.encoding import html_encoding, html_to_unicode

from spider_base.values import Role, Task

MAX_MARKUP_SIZE = 64 * 1024 * 1024
SNIFFED = 4096  # The bytes that `identify` wants to see.
GZIP = b"\x1f\x8b"


class Format(Enum):
    HTML = auto()
    SVG = auto()
    CSS = auto()
    SITEMAP = auto()
    SCRIPT = auto()
    MANIFEST = auto()
    PLAYLIST = auto()
    OTHER = auto()


MARKUP = Format.HTML, Format.SVG
_FORMATS = {
    "text/html": Format.HTML,
    "application/xhtml+xml": Format.HTML,
    "image/svg+xml": Format.SVG,
    "text/css": Format.CSS,
    "application/manifest+json": Format.MANIFEST,
    **{
        f"{top}/{x}javascript": Format.SCRIPT for top in ("text", "application") for x in ("", "x-")
    },
    **{
        f"{top}/{x}mpegurl": Format.PLAYLIST
        for top in ("audio", "application")
        for x in ("", "x-", "vnd.apple.")
    },
}
# Servers often give these a general type.
_BY_NAME = re.compile(r"[^?]*(?:(\.webmanifest|manifest\.json)|\.m3u8)(?:\?|$)")
_LOOKS_LIKE_HTML = re.compile(
    rb"(?i)<(!doctype html|html|head|body|title|meta|link|script|style"
    rb"|div|table|img|h1|br|[abp])[\s>]"
)
_XML_ROOT = re.compile(rb"(?s)[^<\w]*(?:<!--.*?-->|<[?!][^>]*>|[\s\]>])*+<(?:\w+:)?(\w+)[\s/>]")
_XHTML_ROOT = re.compile(rb"<html\s[^>]*/1999/xhtml")
URL_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*https?://\S+\s*([\r\n]|$)")
_LOADS_TEXT = re.compile(rb"(?i)<(?:script|link)\b|@import")
_CHARSET_RULE = re.compile(rb'@charset "(?!utf-16)([\w-]+)";')


def identify(task: Task, content_type: str, start: bytes) -> tuple[str, Format]:
    """A body's media type and format, from its header and its first bytes."""
    media_type = re.split("[;,]", content_type, maxsplit=1)[0].strip().lower()
    if "/" not in media_type or media_type in ("unknown/unknown", "application/unknown", "*/*"):
        media_type = _sniff(task.url, start[:1024])
    named = task.role & (Role.SEED | Role.SITEMAP)  # Only then can plain text be a sitemap.
    if named or media_type.endswith(("/xml", "gzip")):
        head = as_utf_8(inflate(start, SNIFFED)[0] if start[:2] == GZIP else start[:SNIFFED])
        root = _XML_ROOT.match(head)
        is_feed = root and root[1] in (b"rss", b"feed", b"RDF")
        is_hidden = not root and head.count(b"<!--") > head.count(b"-->")  # By a long comment.
        is_list = named and "html" not in media_type and URL_LIST.match(head)
        is_named = task.role & Role.SITEMAP and (is_feed or is_hidden)
        if is_named or is_list or (root and root[1] in (b"urlset", b"sitemapindex")):
            return media_type, Format.SITEMAP
        if media_type.endswith("/xml") and _XHTML_ROOT.search(head[:1024]):
            return media_type, Format.HTML
    if media_type not in _FORMATS and (name := _BY_NAME.match(task.url)):
        return media_type, Format.MANIFEST if name[1] else Format.PLAYLIST
    return media_type, _FORMATS.get(media_type, Format.OTHER)


def _sniff(url: str, start: bytes) -> str:
    if url.partition("?")[0].endswith(".css"):
        return "text/css"
    if start[:2] in (b"\xff\xfe", b"\xfe\xff"):
        start = start.replace(b"\0", b"")
    is_html = b"\0" not in start and _LOOKS_LIKE_HTML.search(start)
    return "text/html" if is_html and not url.endswith(".js") else "application/octet-stream"


def inflate(data: bytes, limit: int) -> tuple[bytes, bool]:
    """All members of a gzip file, as far as they can be read, and whether one breaks off."""
    parts: list[bytes] = []
    try:
        with suppress(OSError), gzip.open(io.BytesIO(data)) as file:  # Other bytes may follow.
            while limit > 0 and (part := file.read1(min(limit, 2**20))):
                parts.append(part)
                limit -= len(part)
    except (EOFError, zlib.error):
        return b"".join(parts), True
    return b"".join(parts), False


def as_utf_8(body: bytes) -> bytes:
    is_wide = body[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return body.decode("utf-16", "replace").encode("utf-8-sig") if is_wide else body


def has_charset(content_type: str | None) -> bool:
    return "charset" in (content_type or "").lower()


def encoding_matters(page: bytes, content_type: str | None) -> bool:
    """It does to an ASCII page too, if scripts and stylesheets inherit the one in its header."""
    return not page.isascii() or (has_charset(content_type) and bool(_LOADS_TEXT.search(page)))


def encoding_of(body: bytes, content_type: str | None) -> str:
    """The name of Python's codec."""
    if not has_charset(content_type) and (rule := _CHARSET_RULE.match(body)):
        content_type = f"text/css; charset={rule[1].decode()}"  # CSS's own way to declare it.
    return html_encoding(content_type, sniffable(body))


def sniffable(body: bytes) -> bytes:
    """frostwork's search for the encoding panics on a body that ends in "<meta"."""
    return body + b"\n" if body[-5:].lower() == b"<meta" else body


def decode(body: bytes, encoding: str) -> str:
    return html_to_unicode(f"text/plain; charset={encoding}", body)[1]
