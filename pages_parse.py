"""The links in HTML, CSS and sitemaps: all that a browser would follow or load.

A page's repeats are dropped before any URL is resolved, since most of its links are repeats.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

from lxml import etree

from spider_base.errors import PageError
from spider_base.fetch.download import MAX_MARKUP_SIZE
from spider_base.frontier.robots import product_token
from spider_base.markup import places as markup
from spider_base.markup.tree import Element, parse_html, text_of
from spider_base.page import Format, Page
from spider_base.urls import resolve_all, resolve_header
from spider_base.values import Kind, Links, Outcome, Role, Task

MAX_TEXT_LENGTH = 200
Hrefs = defaultdict[str, dict[str, str]]  # kind -> href -> link text

_FORMATS = {
    "text/html": Format.HTML,
    "application/xhtml+xml": Format.HTML,
    "image/svg+xml": Format.SVG,
    "text/css": Format.CSS,
}
_LOOKS_LIKE_HTML = re.compile(
    rb"(?i)<(!doctype html|html|head|body|title|meta|link|script|style"
    rb"|div|table|img|h1|br|[abp])[\s>]"
)
_SITEMAP_ROOT = re.compile(
    rb"(?s)[^<\w]*(?:<!--.*?-->|<[?!][^>]*>|[\s\]>])*+<(\w+:)?(urlset|sitemapindex)[\s>]"
)
_XHTML_ROOT = re.compile(rb"<html\s[^>]*/1999/xhtml")
_URL_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*https?://\S+\s*([\r\n]|$)")
_BARE_AMPERSAND = re.compile(rb"(?s)(<!\[CDATA\[.*?(?:]]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\w+);)")
_TAGS = [tag for tag in markup.ELEMENTS if tag != "a"] + ["style"]
_USUAL_TAGS = [tag for tag in _TAGS if tag not in ("tr", "td", "th")]  # Many, and seldom linked.


def identify(task: Task, content_type: str, start: bytes) -> tuple[str, Format]:
    """A body's media type and format, from its header and its first bytes."""
    media_type = re.split("[;,]", content_type, maxsplit=1)[0].strip().lower()
    if "/" not in media_type or media_type in ("unknown/unknown", "application/unknown", "*/*"):
        media_type = _sniff(task.url, start[:1024])
    named = task.role & (Role.SEED | Role.SITEMAP)  # Only then can plain text be a sitemap.
    if named or media_type.endswith(("/xml", "gzip")):
        head = _inflate(start, 4096) if start[:2] == b"\x1f\x8b" else start[:4096]
        if _SITEMAP_ROOT.match(head) or (
            named and "html" not in media_type and _URL_LIST.match(head)
        ):
            return media_type, Format.SITEMAP
        if media_type.endswith("/xml") and _XHTML_ROOT.search(head[:1024]):
            return media_type, Format.HTML
    return media_type, _FORMATS.get(media_type, Format.OTHER)


def _sniff(url: str, start: bytes) -> str:
    if url.partition("?")[0].endswith(".css"):
        return "text/css"
    if start[:2] in (b"\xff\xfe", b"\xfe\xff"):
        start = start.replace(b"\0", b"")
    is_html = b"\0" not in start and _LOOKS_LIKE_HTML.search(start)
    return "text/html" if is_html and not url.endswith(".js") else "application/octet-stream"


def _inflate(data: bytes, limit: int) -> bytes:
    try:
        return zlib.decompressobj(31).decompress(data, limit)
    except zlib.error:
        return b""


def parse_links(page: Page, user_agent: str = "") -> Links:
    hrefs: Hrefs = defaultdict(dict)
    base, encoding = page.url, "utf-8"
    robots = page.headers.getlist("x-robots-tag")
    if page.format in (Format.HTML, Format.SVG):
        base, encoding = page.base, page.encoding
        robots += _read_html(page.tree, page.text, hrefs)
    elif page.format is Format.CSS:
        _add(hrefs, markup.css(page.text), Kind.ASSET)
    elif page.format is Format.SITEMAP:
        _read_sitemap(page.body, hrefs)
    for span in markup.refresh(page.headers.get("refresh", "")):
        hrefs[Kind.PAGE][resolve_header(span.href, page.url) or ""] = ""
    if Kind.PAGE in hrefs and _says_nofollow(robots, product_token(user_agent)):
        hrefs[Kind.NOFOLLOW] = hrefs.pop(Kind.PAGE)

    found: dict[str, dict[str, str]] = {}
    for kind, texts in hrefs.items():
        texts.pop("", None)
        urls = dict(zip(resolve_all(texts, base, encoding), texts.values(), strict=True))
        urls.pop("", None)
        if urls:
            found[kind] = urls
    return Links(found, {})


def link_text(element: Element) -> str:
    """One line: the element's text, or else what describes it or its image."""
    text = element.text
    if text and not len(element):
        return " ".join(text.split())[:MAX_TEXT_LENGTH]
    if not (text := text_of(element)):
        described = (each.get("alt") or each.get("title") for each in element.iter())
        text = " ".join(next(filter(None, described), "").split())
    return text[:MAX_TEXT_LENGTH]


def inert_elements(root: Element) -> set[Element]:
    """A template's content is a pattern for scripts to fill in, unless it is a shadow root."""
    templates = (each for each in root.iter("template") if not each.get("shadowrootmode"))
    return {element for template in templates for element in template.iter()}


def _add(hrefs: Hrefs, spans: Iterable[markup.Span], kind: Kind, text: str = "") -> None:
    for span in spans:
        if span.href[:5] != "data:":
            hrefs[span.kind or kind].setdefault(span.href.partition("#")[0], text)


def _read_html(root: Element, text: str, hrefs: Hrefs) -> list[str]:
    """Collect a tree's links, and give its robots tags in the form of X-Robots-Tag headers."""
    inert = inert_elements(root)
    pages, robots = hrefs[Kind.PAGE], []
    for anchor in root.iter("a"):  # Nearly all links are here, so this loop does the least it can.
        href = anchor.get("href", ":").partition("#")[0]
        if href in pages or anchor in inert:
            continue
        if ":" in href and not href.startswith("http"):  # A script, or SVG's own attribute.
            _read_element(anchor, markup.ELEMENTS["a"], hrefs)
        else:
            pages[href] = link_text(anchor)

    for element in root.iter(
        *(_TAGS if "ackground" in text or "ACKGROUND" in text else _USUAL_TAGS)
    ):
        tag = str(element.tag)
        if element in inert:
            continue
        if tag == "style":
            _add(hrefs, markup.css(element.text or ""), Kind.ASSET)
        elif attributes := dict(element.items()):
            _read_element(element, markup.places(tag, attributes), hrefs)
            if tag == "meta" and "no" in (content := attributes.get("content", "").lower()):
                robots.append(f"{attributes.get('name')}: {content}")
            elif tag == "iframe" and (inner := attributes.get("srcdoc")) and len(inner) < 2**20:
                _read_html(parse_html(inner), inner, hrefs)

    for name in markup.ANY_ELEMENT if "data-b" in text else ["style"]:
        place = markup.ANY_ELEMENT[name]
        for value in root.xpath(f"descendant-or-self::*/@{name}", smart_strings=False):
            if name != "style" or "(" in value:
                _add(hrefs, place.syntax(value), place.kind)
    return robots


def _read_element(element: Element, places: Mapping[str, markup.Place], hrefs: Hrefs) -> None:
    for name, value in element.items() if places else ():
        if (place := places.get(name)) and value not in hrefs[place.kind]:
            _add(hrefs, place.syntax(value), place.kind, _label(element))


def _label(element: Element) -> str:
    return link_text(element) if element.tag in ("a", "area", "img") else ""


def _says_nofollow(directives: list[str], token: str) -> bool:
    for directive in directives:
        agent = "robots"
        for part in directive.lower().split(","):
            name, colon, rest = (each.strip() for each in part.partition(":"))
            if colon and name.startswith(("max-", "unavailable")):
                continue
            agent, words = (name, rest) if colon else (agent, name)
            if agent in ("robots", token) and {"nofollow", "none"} & set(words.split()):
                return True
    return False


def _read_sitemap(body: bytes, hrefs: Hrefs) -> None:
    if body[:2] == b"\x1f\x8b":
        body = _inflate(body, MAX_MARKUP_SIZE + 1)
        if len(body) > MAX_MARKUP_SIZE:
            raise PageError("a sitemap larger than 64 MB", Outcome.SKIPPED)
    if _URL_LIST.match(body):
        lines = map(str.strip, body.decode("utf-8-sig", "replace").splitlines())
        hrefs[Kind.LISTED] = {line: "" for line in lines if line.startswith("http")}
        return
    # lxml's recovery would eat a bare ampersand and the name after it.
    body = _BARE_AMPERSAND.sub(lambda match: match[1] or b"&amp;", body[body.find(b"<") :])
    parser = etree.XMLParser(recover=True, resolve_entities=False, huge_tree=True)
    root = etree.fromstring(body, parser)
    for entry in () if root is None else root.iter("{*}url", "{*}sitemap"):
        kind = Kind.LISTED if str(entry.tag).endswith("url") else Kind.SITEMAP
        hrefs[kind][entry.findtext("{*}loc", "").strip()] = ""
