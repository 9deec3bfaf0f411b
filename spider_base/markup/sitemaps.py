"""The URLs in a sitemap: XML, RSS, Atom or plain text, gzipped or not."""

import re
from itertools import chain

from spider_base.errors import PageError
from spider_base.markup.formats import (
    GZIP,
    MAX_MARKUP_SIZE,
    URL_LIST,
    as_utf_8,
    decode,
    encoding_of,
    inflate,
)
from spider_base.markup.scan import Hrefs
from spider_base.markup.tree import parse_xml
from spider_base.reasons import Reason
from spider_base.values import Kind, Outcome

_END = re.compile(r"</(?:\w+:)?(?:urlset|sitemapindex|rss|feed|RDF)\s*>")


def read_sitemap(body: bytes) -> tuple[Hrefs, bool]:
    """Its URLs, and whether it is cut off."""
    breaks_off = False
    if body[:2] == GZIP:
        body, breaks_off = inflate(body, MAX_MARKUP_SIZE + 1)
        if len(body) > MAX_MARKUP_SIZE:
            raise PageError(Reason.MARKUP_TOO_LARGE, Outcome.SKIPPED)
    body = as_utf_8(body)
    text = decode(body, encoding_of(body, None) if body.startswith(b"<?xml") else "utf-8")
    if URL_LIST.match(body):
        lines = map(str.strip, (text.rpartition("\n")[0] if breaks_off else text).splitlines())
        return {Kind.LISTED: {line: "" for line in lines if line.startswith("http")}}, breaks_off
    hrefs: Hrefs = {}
    parts = re.split("(?<=</urlset>)", text)  # Some sites join several documents.
    tags = "{*}url", "{*}sitemap", "{*}item", "{*}entry"
    for entry in chain.from_iterable(parse_xml(part).iter(*tags) for part in parts):
        kind = Kind.SITEMAP if str(entry.tag).endswith("sitemap") else Kind.LISTED
        for each in chain(entry.iterchildren("{*}loc"), entry.iterchildren("{*}link")):
            href = each.text or (each.get("rel", "alternate") == "alternate" and each.get("href"))
            if href:
                hrefs.setdefault(kind, {})[href.strip()] = ""
                break
    return hrefs, (breaks_off or bool(hrefs)) and not _END.search(text)
