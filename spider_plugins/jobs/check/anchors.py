"""Faults that cost no request: an #anchor that its page lacks, and a link that is no URL."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING
from urllib.parse import unquote

from spider_base.markup.scan import Scan
from spider_base.markup.syntaxes import refresh
from spider_base.plugin import BrokenLink, Kind, Outcome, Page, Result, Results
from spider_base.text import printable
from spider_base.urls import is_malformed, quote_header, resolve_all
from spider_plugins.jobs.check.sources import Sources, body_ids

if TYPE_CHECKING:
    from spider_plugins.render.pages import Renderer

MAX_DRAWN_IN_VAIN = 12  # Pages in a row whose scripts made none of the anchors that they lacked.
NO_ANCHOR = "no such anchor"
MALFORMED = "not a valid URL"
# These parse, but lead no visitor anywhere.
_SLIP = re.compile(
    r"""(?ix)\s*( (file:/*)?[a-z]:[\\/] | file:/+(users|home)/  # A file of the author's.
    | (?!https?:)(h*t+p+s*|h[tps]{3,5}):/ | (mailo|mailt|maito|malito|mialto):  # A typo.
    | (localhost|www\.[\w.-]+):\d+(/|$) )  # A host with its port, taken for a scheme."""
)
# Fragments that are no anchors: the top, a script's route or state, a text fragment,
# a view of an SVG, and stand-ins for a click.
_NOT_AN_ANCHOR = re.compile(r"(?i)(top|0|_)$|[!/?]|[\w-]+=|svgView\(|$")
_EMBEDS = ":is(iframe, frame)::attr(src)", "use::attr(href)", r"use::attr(xlink\:href)"
_SANITIZED = "user-content-"  # GitHub's prefix for ids, which a script on the page makes up for.


def note_anchors(page: Page) -> None:
    """Lists are kept as lines of one string, which JSON writes and reads many times as fast."""
    scan = page.scan(anchors=True)
    # A page that sends browsers on often hands the fragment on. A <noscript> sends few.
    if not scan.sends_on or (scan.anchors and any(scan.first_values("noscript meta[http-equiv]"))):
        page.notes["_anchors"] = "\n".join(scan.anchors)


def note_redirect(page: Page) -> None:
    """A fragment in `Location` takes the place of the link's (RFC 9110, 10.2.2)."""
    address, mark, fragment = page.headers.get("location", "").partition("#")
    if mark:
        page.notes["_sets_fragment"] = True
    if fragment and page.in_scope:
        page.notes["_fragments"] = [(page.location, address, quote_header(fragment))]


def _embedded(scan: Scan) -> list[str]:
    """Frames, and icons from an SVG sprite. They take a pass, so it is made only if need be."""
    has_sprite = any(".svg" in href for href in scan.hrefs.get(Kind.ASSET, ()))
    found = scan.values(*_EMBEDS) if has_sprite or Kind.EMBED in scan.hrefs else []
    return [href for href in chain(*found) if href[:1] != "#"]  # Scripts add a page's own icons.


def _refreshes(scan: Scan) -> list[str]:
    """Where its <meta> tags send the browser."""
    found = scan.values('meta[http-equiv="refresh" i]::attr(content)') if scan.sends_on else []
    return [span.href for rule in chain(*found) for span in refresh(rule)]


def note_links(page: Page) -> None:
    """Note the links to anchors that the page cannot vouch for, and those that are no URLs."""
    base, scan = page.base, page.scan()
    mine = set(scan.anchors) if base == page.url else ()
    fragments: dict[str, list[str]] = {}  # By the rest of their href.
    for href in dict.fromkeys([*scan.raw_hrefs, *_embedded(scan), *_refreshes(scan)]):
        address, _, fragment = href.partition("#")
        if fragment and (address or fragment not in mine):
            fragments.setdefault(address, []).append(fragment.replace("\n", ""))
        if "//" in address and is_malformed(address, base):
            page.notes.setdefault("_malformed", []).append(href[:2000])
    for href in (href for hrefs in scan.hrefs.values() for href in hrefs if ":" in href):
        if _SLIP.match(href):
            page.notes.setdefault("_malformed", []).append(href[:2000])
    urls = resolve_all(fragments, base, "utf-8" if "".join(fragments).isascii() else page.encoding)
    pairs = zip(urls, fragments.items(), strict=True)
    page.notes["_fragments"] = [(url, href, "\n".join(each)) for url, (href, each) in pairs if url]


class _LateAnchors:
    """Those that the scan cannot see. They are looked for only in a page that lacks one."""

    def __init__(self, sources: Sources, renderer: "Renderer | None") -> None:
        self._sources, self._renderer = sources, renderer
        self._in_vain = Counter[bool]()  # By whether an earlier page has lacked that anchor too.
        self._lacked: set[str] = set()
        self._known: dict[str, set[str]] = {}

    def has_any(self, page: Result, names: set[str], served: frozenset[str]) -> bool:
        if page.url not in self._known:
            body = self._sources.body(page)
            drawn = self._drawn(page, body, is_repeat=names <= self._lacked)
            late = {*body_ids(body, page.content_type), *drawn}
            self._lacked |= names
            self._known[page.url] = late - served
        if is_found := not names.isdisjoint(self._known[page.url]):
            self._in_vain.clear()
        return is_found

    def _drawn(self, page: Result, body: bytes, *, is_repeat: bool) -> list[str]:
        """One slip in a template must not use up the pages that may be opened for others."""
        is_plain = "html" in (page.content_type or "") and not self._sources.was_drawn(page)
        if not (self._renderer and is_plain and self._in_vain[is_repeat] < MAX_DRAWN_IN_VAIN):
            return []
        drawn = self._renderer.drawn_copy_of(page, body)
        self._in_vain[is_repeat] += bool(drawn)
        return drawn.scan(anchors=True).anchors if drawn else []


def noted_faults(
    results: Results, sources: Sources, renderer: "Renderer | None"
) -> Iterator[BrokenLink]:
    late = _LateAnchors(sources, renderer)

    @lru_cache(maxsize=256)
    def page_at(url: str) -> Result | None:
        """The page in which a link to this URL names an anchor."""
        end = results.final(url)
        if not end or end.outcome is not Outcome.OK:
            return None
        while url != end.url and (hop := results.get(url)):
            if "_sets_fragment" in hop.notes:
                return None
            url = hop.location or end.url
        return end

    @lru_cache(maxsize=20_000)
    def anchors_of(url: str) -> frozenset[str] | None:
        found = page.notes.get("_anchors") if (page := page_at(url)) else None
        return None if found is None else frozenset(found.split("\n"))

    def missing(url: str, fragments: str) -> Iterator[str]:
        if (anchors := anchors_of(url)) is None:
            return
        for fragment in set(fragments.split("\n")) - anchors:
            name = fragment.partition(":~:")[0].rstrip()
            names = {name, unquote(name), _SANITIZED + unquote(name)}
            is_missing = not _NOT_AN_ANCHOR.match(name) and names.isdisjoint(anchors)
            if is_missing and (page := page_at(url)) and not late.has_any(page, names, anchors):
                yield fragment

    for source in results.where(has_notes=True):
        notes, renamed = source.notes, source.renamed_links
        faults: dict[str, BrokenLink] = {  # By href.
            href: BrokenLink(printable(href.partition("#")[0]), source.url, None, MALFORMED, "")
            for href in notes.get("_malformed", ())
        }
        for url, address, fragments in notes.get("_fragments", ()):
            for each in missing(renamed.get(url, url), fragments):
                link = BrokenLink(f"{url}#{each}", source.url, 200, NO_ANCHOR, "")
                faults[f"{address}#{each}"] = link
        texts = sources.link_texts(source) if faults else {}
        yield from (link._replace(text=texts.get(href, "")) for href, link in faults.items())
