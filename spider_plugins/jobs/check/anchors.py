"""Faults that cost no request: an #anchor that its page lacks, and a link that is no URL."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from spider_base.plugin import BrokenLink, Outcome, Page, Result, Results
from spider_base.text import printable
from spider_base.urls import is_malformed, resolve_all
from spider_plugins.jobs.check.sources import Sources

NO_ANCHOR = "no such anchor"
MALFORMED = "not a valid URL"
# Fragments that are no anchors: the top, a script's route or state, a text fragment.
_NOT_AN_ANCHOR = re.compile(r"(?i)top$|[!/?]|[\w-]+=|$")
_SANITIZED = "user-content-"  # GitHub's prefix for ids, which a script on the page makes up for.


def note_anchors(page: Page) -> None:
    page.notes["_anchors"] = page.scan(anchors=True).anchors


def note_links(page: Page) -> None:
    """Note the fragments that the page cannot vouch for itself, and links that are no URLs."""
    base = page.base
    mine = set(page.scan().anchors) if base == page.url else ()
    texts: dict[str, dict[str, str]] = {}  # address -> fragment -> link text
    for href, text in page.scan().hyperlinks().items():
        address, _, fragment = href.partition("#")
        if fragment and (address or fragment not in mine):
            texts.setdefault(address, {})[fragment] = text
        if "//" in address and is_malformed(address, base):
            page.notes.setdefault("_malformed", {})[printable(address[:2000])] = text
    links = page.notes.setdefault("_fragments", {})
    for url, fragments in zip(resolve_all(texts, base, page.encoding), texts.values(), strict=True):
        if url:
            links.setdefault(url, {}).update(fragments)


def noted_faults(results: Results, sources: Sources) -> Iterator[BrokenLink]:
    def page_at(url: str) -> Result | None:
        end = results.end_of(result) if (result := results.get(url)) else None
        return end if end and end.outcome is Outcome.OK else None

    @lru_cache(maxsize=20_000)
    def anchors_of(url: str) -> frozenset[str] | None:
        found = page.notes.get("_anchors") if (page := page_at(url)) else None
        return None if found is None else frozenset(found)

    @lru_cache(maxsize=20_000)
    def late_anchors_of(url: str) -> frozenset[str]:
        return frozenset(sources.body_ids(page) if (page := page_at(url)) else ())

    for source in results.where(has_notes=True):
        notes, renamed = source.notes, source.renamed_links
        for href, text in notes.get("_malformed", {}).items():
            yield BrokenLink(href, source.url, None, MALFORMED, text)
        for url, fragments in notes.get("_fragments", {}).items():
            if (anchors := anchors_of(target := renamed.get(url, url))) is None:
                continue
            for fragment in fragments.keys() - anchors:
                name = fragment.partition(":~:")[0].rstrip()
                names = name, unquote(name), _SANITIZED + unquote(name)
                is_missing = not _NOT_AN_ANCHOR.match(name) and anchors.isdisjoint(names)
                if is_missing and late_anchors_of(target).isdisjoint(names):
                    text = fragments[fragment]
                    yield BrokenLink(f"{url}#{fragment}", source.url, 200, NO_ANCHOR, text)
