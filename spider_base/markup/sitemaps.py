"""The URLs in a sitemap: XML, RSS, Atom or plain text, gzipped or not."""

import re

from lxml import etree

from spider_base.errors import PageError
from spider_base.markup.formats import GZIP, MAX_MARKUP_SIZE, URL_LIST, as_utf_8, inflate
from spider_base.markup.scan import Hrefs
from spider_base.reasons import Reason
from spider_base.values import Kind, Outcome

_BARE_AMPERSAND = re.compile(rb"(?s)(<!\[CDATA\[.*?(?:]]>|\Z))|&(?!(?:amp|lt|gt|quot|apos|#\w+);)")


def read_sitemap(body: bytes) -> Hrefs:
    if body[:2] == GZIP:
        body = inflate(body, MAX_MARKUP_SIZE + 1)
        if len(body) > MAX_MARKUP_SIZE:
            raise PageError(Reason.MARKUP_TOO_LARGE, Outcome.SKIPPED)
    if (narrow := as_utf_8(body)) is not body:
        body = re.sub(rb"^<\?xml[^>]*>", b"", narrow)  # Its declaration no longer holds.
    if URL_LIST.match(body):
        lines = map(str.strip, body.decode("utf-8-sig", "replace").splitlines())
        return {Kind.LISTED: {line: "" for line in lines if line.startswith("http")}}
    # lxml's recovery would eat a bare ampersand and the name after it.
    body = _BARE_AMPERSAND.sub(lambda match: match[1] or b"&amp;", body[body.find(b"<") :])
    parser = etree.XMLParser(recover=True, resolve_entities=False, huge_tree=True)
    root = etree.fromstring(body, parser)
    hrefs: Hrefs = {}
    for entry in () if root is None else root.iter("{*}url", "{*}sitemap", "{*}item", "{*}entry"):
        kind = Kind.SITEMAP if str(entry.tag).endswith("sitemap") else Kind.LISTED
        for each in entry.iterchildren("{*}loc", "{*}link"):
            href = each.text or (each.get("rel", "alternate") == "alternate" and each.get("href"))
            if href:
                hrefs.setdefault(kind, {})[href.strip()] = ""
                break
    return hrefs
