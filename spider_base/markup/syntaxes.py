"""The URLs in one value: an attribute, a srcset, a refresh rule or a stylesheet.

A syntax is a function from a value to the spans of it that are URLs. All take linear time.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from spider_base.values import Kind


class Span(NamedTuple):
    start: int
    end: int
    href: str
    kind: Kind | None = None  # Where it is not the attribute's.


Syntax = Callable[[str], Iterator[Span]]

_SCRIPT_LINK = re.compile(
    r"""(?:location(?:\.href)?\s*=|location\.(?:assign|replace)\(|window\.open\()\s*"""
    r"""(?:'([^'\\]*)'|"([^"\\]*)")(?!\s*\+)"""
)
_CANDIDATE = re.compile(r"[ \t\n\f\r,]*+([^ \t\n\f\r]++)")
_DESCRIPTORS = re.compile(r"(?:[^,(]++|\([^)]*+\)?)*+")
_REFRESH = re.compile(
    r"""(?is)\s*+[\d.]++(?:\s*+[;,]|\s)\s*+(?:url\s*+=\s*+)?+(?:'([^']*)|"([^"]*)|(.*\S))"""
)
_STRING = r""""((?:[^"\\\n]++|\\.)*+)"?|'((?:[^'\\\n]++|\\.)*+)'?"""
_CSS_TOKEN = re.compile(
    rf"""(?is)(?=[/"'\\@();{{}}uti])(?:/\*.*?(?:\*/|\Z)|\\.|{_STRING}"""
    rf"""|(?<![\w-])url\(\s*+(?:{_STRING}|((?:[^)\\]++|\\.)*+))\s*+\)?"""
    r"""|@import|@font-face|@namespace|@document|@supports|image-set\(|type\(|[();{}])"""
)
_CSS_HINT = re.compile(r"(?i)url\(|@import|image-set\(")
_CSS_ESCAPE = re.compile(r"(?s)\\(?:([0-9a-fA-F]{1,6})(?:\r\n|\s)?|\r?\n|(.))")


def single(value: str) -> Iterator[Span]:
    if value.lstrip()[:11].lower() == "javascript:":
        yield from (span._replace(href=unquote(span.href)) for span in script(value))
    elif value.strip():
        yield Span(0, len(value), value)


def script(value: str) -> Iterator[Span]:
    for match in _SCRIPT_LINK.finditer(value):
        group = match.lastindex or 0
        yield Span(*match.span(group), match[group])


def lazy(value: str) -> Iterator[Span]:
    """Scripts keep all sorts in data- attributes, so a value has to look like a URL."""
    if "url(" in value:
        yield from css(value)
    elif re.search("[/.?]", value) and not re.search(r'[{}<"]|^[\w-]+\(|^[\d.]+\w{0,2}$', value):
        yield Span(0, len(value), value)


def srcset(value: str) -> Iterator[Span]:
    position = 0
    while match := _CANDIDATE.match(value, position):
        href, position = match[1].rstrip(","), match.end()
        yield Span(match.start(1), match.start(1) + len(href), href)
        if href == match[1] and (descriptors := _DESCRIPTORS.match(value, position)):
            position = descriptors.end()


def refresh(value: str) -> Iterator[Span]:
    if (match := _REFRESH.match(value)) and match.lastindex:
        yield Span(*match.span(match.lastindex), match[match.lastindex])


def css(text: str) -> Iterator[Span]:
    if not _CSS_HINT.search(text):
        return
    rule = ""  # The at-rule being read.
    calls: list[str] = []  # The brackets that are open.
    loads = Kind.IMAGE  # What url() does in this block.
    for match in _CSS_TOKEN.finditer(text):
        if group := match.lastindex:
            imported = rule == "@import"
            is_url = group > 2 or imported or calls[-1:] == ["image-set("]
            if is_url and (imported or not rule) and (raw := _trimmed(match[group])):
                start, href = match.start(group), _CSS_ESCAPE.sub(_unescape, raw)
                yield Span(start, start + len(raw), href, Kind.STYLE if imported else loads)
            rule = "" if imported else rule
            continue
        token = match[0].lower()
        if token in ("@font-face", "}"):
            loads = Kind.IMAGE if token == "}" else Kind.ASSET
        if token[0] == "@" and token != "@font-face":
            rule = token
        elif token in (";", "{", "}"):
            rule, calls = "", []
        elif token == ")":
            del calls[-1:]
        elif token[-1] == "(" and token[0] not in "/\\":
            calls.append(token)


def _trimmed(raw: str) -> str:
    """Without the white space at its end, but for one that is escaped."""
    bare = raw.rstrip()
    return raw[: len(bare) + (len(bare) - len(bare.rstrip("\\"))) % 2]


def _unescape(match: re.Match[str]) -> str:
    if not match[1]:
        return match[2] or ""
    code = int(match[1], 16)
    return chr(code) if 0 < code < 0xD800 or 0xDFFF < code < 0x110000 else "\ufffd"
