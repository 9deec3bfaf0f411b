"""job = check: every broken link and #anchor with its sources, and no false alarm."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import filterfalse, groupby

from spider_base.markup.formats import Format
from spider_base.plugin import (
    PERMANENT,
    BrokenLink,
    Crawl,
    Kind,
    Link,
    Options,
    Outcome,
    Page,
    PageError,
    Reason,
    Request,
    Result,
    Results,
    Role,
    Source,
    Summary,
    status_text,
)
from spider_base.text import counted, near
from spider_base.urls import origin_of, resolve, target_of
from spider_plugins.forms.walls import leads_to_login
from spider_plugins.jobs import soft_404
from spider_plugins.jobs.accept import ask_as_browser
from spider_plugins.jobs.check import anchors
from spider_plugins.jobs.check.baseline import Baseline
from spider_plugins.jobs.check.sources import Sources

NO_BASE = "it leaves out the site's base path"
# From another site, these say that we are not let in, not that the page is missing.
_REFUSALS = {401, 402, 403, 405, 406, 407, 412, 418, 451, 999}
_BROWSERS_COPE = Reason.NO_ISSUER, Reason.OLD_TLS
_DOCUMENT = b"<!doctype html", b"<html"
# A file of Jinja's macros or Go's templates. A page that was never rendered is a fault.
_TEMPLATE = re.compile(rb"(?s)(?:\s++|<!--.*?-->|\{#.*?#\})*+\{[%{]-?\s*(?:macro|define)\b")
# Generators give 404.html the canonical link /404/, at which no one asks for it.
_ERROR_PAGE = re.compile(r"\S+/404\.html \S+/404/?")
# Reasons for skipping a URL that the user did not choose.
_NOT_BY_CHOICE = {Reason.ROBOTS_FAILED, Reason.NOFOLLOW, Reason.NOT_REACHED}
_IMAGE_KEYS = {"image", "logo", "thumbnail", "thumbnailUrl", "primaryImageOfPage"}


def setup(spider: Crawl, options: Options) -> None:
    config, sources = spider.config, Sources(spider)
    renderer = None
    if config.render != "never":
        from spider_plugins.render import pages

        renderer = pages.setup(spider, {})
    baseline = Baseline(spider, config.baseline) if config.baseline else None
    spider.set_policy(resume=False, extra_depth=1, unused_bodies=False, folder_robots=False)
    spider.on_request(ask_as_browser)
    spider.on_request(_leave_cloudflare)
    spider.on_close(lambda _: sources.close())

    @spider.on_response
    def look(page: Page) -> None:
        if reason := _wall(page):
            page.reject(reason, Outcome.UNVERIFIED)
        elif _is_template(page) and config.seeds.is_in_folder(page.url):
            page.reject("a template, not a page")
        elif page.status == 404 and _ERROR_PAGE.fullmatch(f"{page.referrer} {page.url}"):
            page.reject("the error page's name for itself")
        elif _is_fallback(page):
            page.reject("the server sends an HTML page in its place", Outcome.BROKEN)
        elif page.location:
            anchors.note_redirect(page)
        elif page.size is not None:
            sources.keep(page)
            if page.is_html and page.in_scope:
                anchors.note_anchors(page)
                if page.depth <= config.max_depth:
                    anchors.note_links(page)
                    _follow_own_images(spider, page)
            elif page.format is Format.SVG and page.in_scope:
                anchors.note_anchors(page)

    soft_404.setup(spider, {})

    @spider.on_review
    def review(_: Summary) -> None:
        results = spider.results
        for result in list(results.where(Outcome.BROKEN)):
            if result.cause in _BROWSERS_COPE and not result.in_scope:
                results.amend(result.url, Outcome.UNVERIFIED, result.reason or "")
        results.add_broken_links(anchors.noted_faults(results, sources, renderer))
        results.add_broken_links(_without_base(spider))
        results.add_broken_links(_located(spider, sources, baseline))

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        broken = {link.url: link for link in spider.results.broken_links()}
        new = sum(not link.is_known for link in broken.values())
        checked = summary.outcomes.total() - summary.outcomes[Outcome.SKIPPED]
        summary.figures |= {"checked": f"{checked:,}", "broken": f"{new:,}"}
        summary.status = summary.status or int(bool(new))
        own = anchors.NO_ANCHOR, anchors.MALFORMED, NO_BASE
        reasons = (link.reason for link in broken.values())
        summary.reasons.update((Outcome.BROKEN, each) for each in reasons if each in own)
        if new:
            url, _, source, _ = summary.broken_links.rows[0]
            place = f" on {source.label}" if source and isinstance(source, Source) else ""
            summary.verdict = f"Failed: {counted(new, 'broken link')}. The first is {url}{place}"
        if len(broken) > new:
            summary.figures["known"] = f"{len(broken) - new:,}"
            _list_known(spider.results, summary)
        _hint_at_base(spider, summary, broken)
        _list_doubts(spider.results, summary)
        _list_blind_spots(spider, summary)
        summary.error = summary.error or _unseen_seed(spider.results)
        if not summary.error:
            _compare(spider, summary, broken)
            if baseline:
                baseline.conclude(summary, broken)


def _leave_cloudflare(request: Request) -> None:
    """Cloudflare adds these to pages, and its scripts give them their meaning."""
    if request.is_task and target_of(request.url).startswith("/cdn-cgi/"):
        raise PageError("Cloudflare's /cdn-cgi/", Outcome.SKIPPED)


def _follow_own_images(spider: Crawl, page: Page) -> None:
    """Those that JSON-LD names for search engines."""
    if any('"@type"' in code for code in page.scan().inline_scripts):
        for href in _images_in(page.metadata["json_ld"]):
            if "/" in href and (url := resolve(href, page.base)) and spider.in_scope(url):
                page.followed.append(Link(url, kind=Kind.IMAGE))


def _images_in(value: object, is_image: bool = False) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _images_in(each, is_image)
    elif isinstance(value, dict):
        is_image = is_image or value.get("@type") == "ImageObject"
        own = "contentUrl" if "contentUrl" in value else "url"
        for key, each in value.items():
            yield from _images_in(each, key in _IMAGE_KEYS or (is_image and key == own))
    elif is_image and isinstance(value, str):
        yield value


def _without_base(spider: Crawl) -> Iterator[BrokenLink]:
    """Links out of the base path that were not checked, and would be right with it in front."""
    seeds, results = spider.config.seeds, spider.results
    strays = {}
    for result in results.where(Outcome.SKIPPED, Outcome.UNVERIFIED) if seeds.site_url else ():
        url, path = result.url, target_of(result.url)[1:]
        is_home_page = not path.partition("?")[0]  # A manual links to that on purpose.
        if seeds.leaves_base(url) and not is_home_page and result.cause is not Reason.IGNORED:
            meant = f"{seeds.site_url}{path}"
            known = results.get(meant)
            if spider.file_for(meant) or spider.file_for(meant + "/") or (known and known.size):
                strays[url] = meant
    for url, source, text in results.links_to(strays):
        yield BrokenLink(url, source, None, NO_BASE, text)


def _located(spider: Crawl, sources: Sources, baseline: Baseline | None) -> Iterable[BrokenLink]:
    """The faults that stand, each with its file and line."""
    results, seeds = spider.results, spider.config.seeds

    @lru_cache(maxsize=20_000)
    def is_excused(url: str) -> bool:
        end = results.final(url)
        return bool(end and end.outcome is Outcome.UNVERIFIED and end.cause in _BROWSERS_COPE)

    seed_files = cache(lambda: set(map(spider.file_for, seeds.urls)))
    for url, group in groupby(results.take_broken_links(), lambda link: link.source):
        links = [link for link in group if link.reason == NO_BASE or not is_excused(link.url)]
        source, file = results.get(url), url and spider.file_for(url)
        if file and url not in seeds.urls and "#" not in url and file in seed_files():
            continue  # The file is a seed under another URL, which has the same faults.
        lines = sources.lines(source, {link.url for link in links}) if source and links else {}
        name = near(file).as_posix() if file else None
        for link in links:
            is_known = bool(baseline and baseline.has(link.url))
            yield link._replace(line=lines.get(link.url), file=name, is_known=is_known)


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


def _is_fallback(page: Page) -> bool:
    """An app's server answers each unknown path with its shell, also that of a missing script."""
    role = page.task.role
    is_file = role & (Role.SCRIPT | Role.STYLE | Role.IMAGE) and not role & Role.PAGE
    is_page = page.is_html and page.in_scope and not page.failure and not page.location
    return bool(is_file and is_page) and page.body[:200].lstrip().lower().startswith(_DOCUMENT)


def _is_template(page: Page) -> bool:
    """Themes copy such files into a built site. Their links are yet to be filled in."""
    return page.is_html and page.is_seed and bool(_TEMPLATE.match(page.body))


def _hint_at_base(spider: Crawl, summary: Summary, broken: Iterable[str]) -> None:
    """A folder that was built for a base path lacks all that its pages name from the root."""
    seeds, bases = spider.config.seeds, Counter[str]()
    for url in () if seeds.site_url else filter(seeds.is_in_folder, broken):
        base, slash, rest = target_of(url)[1:].partition("/")
        if slash and rest and "#" not in rest and spider.file_for(f"{origin_of(url)}/{rest}"):
            bases[base] += 1
    for base, count in bases.most_common(1):
        if count > 1:
            summary.remarks.append(
                f"{count:,} broken links would work without /{base}/. If the site will live "
                f"there, give its address: --site-url https://example.com/{base}/"
            )


def _list_known(results: Results, summary: Summary) -> None:
    table = summary.table("Known from the baseline", *summary.broken_links.columns)
    table.file = summary.broken_links.file
    for link in results.broken_links():
        if link.is_known:
            table.add(link.url, link.reason, Source(link), link.text)


def _list_doubts(results: Results, summary: Summary) -> None:
    unverified = summary.table("Unverified", "URL", "Reason", "Source", printed=True)
    for result in filterfalse(_is_blind_spot, results.where(Outcome.UNVERIFIED)):
        unverified.add(result.url, result.reason, result.referrer)
    moved = {
        result.url: f"now {result.location}"
        for result in results.where(Outcome.REDIRECT)
        if result.status in PERMANENT
    }
    columns = "URL", "Moved", "Source", "Link text"
    table = summary.table("Links through permanent redirects", *columns)
    for url, source, text in results.links_to(moved):
        table.add(url, moved[url], source, text)
    table.rows.sort()
    if table.total:
        summary.remarks.append(
            f"Through permanent redirects: {counted(table.total, 'link')}, listed in the report."
        )


def _is_blind_spot(unverified: Result) -> bool:
    is_unseen = unverified.is_refused or unverified.is_retryable
    return unverified.in_scope and (is_unseen or unverified.reason == soft_404.REASON)


def _list_blind_spots(spider: Crawl, summary: Summary) -> None:
    """The site's own URLs that were not looked at, though the user did not rule them out."""
    table = summary.table("Not checked", "URL", "Reason", "Source", problem=True)
    reasons = _NOT_BY_CHOICE | (set() if spider.config.is_shallow else {Reason.TOO_DEEP})
    if spider.recall("broken") is None:  # The owner's own rules are told once.
        reasons.add(Reason.DISALLOWED)
    for result in filter(_is_blind_spot, spider.results.where(Outcome.UNVERIFIED)):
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
            pages = url.partition("#")[0], before[url]
            ends = [end.outcome for end in map(results.final, pages) if end]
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
