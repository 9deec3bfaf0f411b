"""job = check: every broken link and #anchor with its sources, and no false alarm."""

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from spider_base.plugin import (
    BrokenLink,
    Crawl,
    Options,
    Outcome,
    Page,
    Reason,
    Results,
    Role,
    Summary,
    status_text,
)
from spider_base.text import printable
from spider_base.urls import is_malformed, resolve_all
from spider_plugins.forms.walls import leads_to_login
from spider_plugins.jobs import soft_404

NO_ANCHOR = "no such anchor"
MALFORMED = "not a valid URL"
# From another site, these say that we are not let in, not that the page is missing.
_REFUSALS = {401, 402, 403, 405, 406, 407, 412, 418, 451, 999}
_DEFAULT_DEPTH = 100
# Reasons for skipping a URL that the user did not choose.
_NOT_BY_CHOICE = {Reason.DISALLOWED, Reason.ROBOTS_FAILED, Reason.NOFOLLOW, Reason.NOT_REACHED}
# Fragments that are no anchors: the top, a script's route or state, a text fragment.
_NOT_AN_ANCHOR = re.compile(r"(?i)top$|[!/?]|[\w-]+=|$")


def setup(spider: Crawl, options: Options) -> None:
    spider.set_policy(resume=False, extra_depth=1, unused_bodies=False)

    @spider.on_response
    def look(page: Page) -> None:
        if reason := _wall(page):
            page.reject(reason, Outcome.UNVERIFIED)
        elif page.is_html and page.size is not None and page.in_scope:
            page.notes["_anchors"] = page.scan(anchors=True).anchors
            if page.depth <= spider.config.max_depth:
                _note_links(page)

    soft_404.setup(spider, {})

    @spider.on_review
    def check_anchors(_: Summary) -> None:
        spider.results.add_broken_links(_noted_faults(spider.results))

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        broken = {link.url: link for link in spider.results.broken_links()}
        checked = summary.outcomes.total() - summary.outcomes[Outcome.SKIPPED]
        summary.figures |= {"checked": f"{checked:,}", "broken": f"{len(broken):,}"}
        summary.status = summary.status or int(bool(broken))
        reasons = (link.reason for link in broken.values())
        summary.reasons.update((Outcome.BROKEN, r) for r in reasons if r in (NO_ANCHOR, MALFORMED))
        _list_doubts(spider.results, summary)
        _list_blind_spots(spider, summary)
        summary.error = summary.error or _unseen_seed(spider.results)
        if not summary.error:
            _compare(spider, summary, broken)


def _unseen_seed(results: Results) -> str | None:
    """A check that could not look at one of its own sites does not pass."""
    for seed in results.where(role=Role.SEED):
        if (
            seed.is_refused
            or seed.cause is Reason.ROBOTS_FAILED
            or (seed.outcome is Outcome.UNVERIFIED and seed.is_retryable)
        ):
            return f"could not check {seed.url}: {seed.reason}"
    return None


def _wall(page: Page) -> str | None:
    """Why this answer says nothing about the link, if it does not."""
    if page.in_scope or (page.failure and page.failure.outcome is Outcome.UNVERIFIED):
        return None
    if page.status in _REFUSALS:
        return f"{status_text(page.status)} from another site"
    return "a login wall on another site" if leads_to_login(page) else None


def _note_links(page: Page) -> None:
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


def _noted_faults(results: Results) -> Iterator[BrokenLink]:
    @lru_cache(maxsize=20_000)
    def anchors_of(url: str) -> frozenset[str] | None:
        end = results.end_of(result) if (result := results.get(url)) else None
        found = end.notes.get("_anchors") if end and end.outcome is Outcome.OK else None
        return None if found is None else frozenset(found)

    for source in results.where(has_notes=True):
        notes = source.notes
        for href, text in notes.get("_malformed", {}).items():
            yield BrokenLink(href, source.url, None, MALFORMED, text)
        for url, fragments in notes.get("_fragments", {}).items():
            if (anchors := anchors_of(url)) is None:
                continue
            for fragment in fragments.keys() - anchors:
                name = fragment.partition(":~:")[0].rstrip()
                if not _NOT_AN_ANCHOR.match(name) and anchors.isdisjoint((name, unquote(name))):
                    text = fragments[fragment]
                    yield BrokenLink(f"{url}#{fragment}", source.url, 200, NO_ANCHOR, text)


def _list_doubts(results: Results, summary: Summary) -> None:
    unverified = summary.table("Unverified", "URL", "Reason", "Source", printed=True)
    for result in results.where(Outcome.UNVERIFIED):
        unverified.add(result.url, result.reason, result.referrer)
    moved = {
        result.url: f"now {result.location}"
        for result in results.where(Outcome.REDIRECT)
        if result.status in (301, 308)
    }
    columns = "URL", "Moved", "Source", "Link text"
    table = summary.table("Links through permanent redirects", *columns, printed=True)
    for url, source, text in results.links_to(moved):
        table.add(url, moved[url], source, text)
    table.rows.sort()


def _list_blind_spots(spider: Crawl, summary: Summary) -> None:
    """The site's own URLs that were not looked at, though the user did not rule them out."""
    table = summary.table("Not checked", "URL", "Reason", "Source", problem=True)
    is_default = spider.config.max_depth >= _DEFAULT_DEPTH
    reasons = _NOT_BY_CHOICE | ({Reason.TOO_DEEP} if is_default else set())
    for result in spider.results.where(Outcome.UNVERIFIED):
        if result.in_scope and (result.is_refused or result.is_retryable):
            table.add(result.url, result.reason, result.referrer)
    for result in spider.results.where(Outcome.SKIPPED):
        if result.cause in reasons and spider.in_scope(result.url):
            table.add(result.url, result.reason, result.referrer)


def _compare(spider: Crawl, summary: Summary, broken: dict[str, BrokenLink]) -> None:
    """What is newly broken or mended since the last check."""
    results = spider.results
    before: dict[str, str] | None = spider.recall("broken")  # URL -> one of its sources
    kept = {url: link.source for url, link in broken.items()}
    if before is not None:
        for url in before.keys() - kept.keys():
            # It is mended if it works, or if its source works and no longer links to it.
            pages = [results.get(url.partition("#")[0]), results.get(before[url])]
            ends = [results.end_of(result).outcome for result in pages if result]
            if summary.ended_by or set(ends if "#" in url else ends[:1]) != {Outcome.OK}:
                kept[url] = before[url]
        new, mended = broken.keys() - before.keys(), before.keys() - kept.keys()
        table = summary.table("Since the last check", "URL", "Change", printed=True)
        for urls, change in ((new, "newly broken"), (mended, "mended")):
            for url in sorted(urls):
                table.add(url, change)
        summary.remarks.append(
            f"Since the last check: {len(new):,} newly broken, {len(mended):,} mended."
        )
    spider.remember({"broken": kept})
