"""job = warm: asks for every page as a first-time browser would, once for each kind of visitor.

Each request for a URL is one round of its task: the variants in turn, then, with verify_cache,
the variants again.
"""

import re
import statistics
from array import array
from collections import Counter
from collections.abc import Mapping

from spider_base.plugin import (
    Crawl,
    Options,
    Outcome,
    Page,
    Reason,
    Request,
    Role,
    Summary,
)
from spider_plugins.jobs.accept import ask_as_browser
from spider_plugins.jobs.caches import cache_state

_REFUSALS = (401, 403, 429)


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config
    variants = list(config.named("variant").items()) or [("default", {})]
    rounds = len(variants) * (2 if config.verify_cache else 1)
    logs_in = bool(config.cookies_file or "login" in config.sections)
    repeats = spider.policy.max_repeats + rounds
    spider.set_policy(resume=False, cookies=logs_in, max_repeats=repeats)

    @spider.on_request
    def ask_as_visitor(request: Request) -> None:
        headers = request.headers
        ask_as_browser(request)
        headers.setdefault("Accept-Language", "en-US,en;q=0.9")
        for name, value in variants[request.task.round % len(variants)][1].items():
            if name.lower() not in config.secret_headers or spider.trusts(request.url):
                headers[name] = value

    @spider.on_response
    def note_cache(page: Page) -> None:
        number = page.task.round
        if page.again or page.task.role & Role.SITEMAP:  # A login may have voided this round.
            return
        if page.status < 400:
            name, state = variants[number % len(variants)][0], cache_state(page.headers)
            page.notes.setdefault("cache", {})[name] = state
            visits = page.notes.setdefault("_visits", {}).setdefault(name, [])
            visits.append([state, round(page.elapsed, 4), _likely_cause(page.headers)])
        if number + 1 < (rounds if "cache" in page.notes else len(variants)):
            page.ask_again()

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        summary.figures["warmed"] = f"{summary.outcomes[Outcome.OK]:,}"
        summary.broken_links.problem = False  # A dead link does not spoil the night.
        _judge(spider, summary)
        _tell_cache(spider, summary)


def _likely_cause(headers: Mapping[str, str]) -> str:
    control = headers.get("cache-control", "")
    causes = re.findall(r"(?i)\b(?:private|no-store|no-cache|(?:s-maxage|max-age)=0)\b", control)
    found = [f"Cache-Control: {', '.join(causes)}"] if causes else []
    found += ["Set-Cookie"] if "set-cookie" in headers else []
    vary = headers.get("vary", "")
    found += [f"Vary: {vary}"] if re.search(r"(?i)\*|cookie", vary) else []
    return "; ".join(found)


def _judge(spider: Crawl, summary: Summary) -> None:
    failed = summary.table("Failed", "URL", "Reason", "Source", problem=True)
    refused = summary.table("Refused", "URL", "Reason", "Source")
    pages = refused_pages = 0
    for result in spider.results.where(Outcome.OK, Outcome.BROKEN, Outcome.UNVERIFIED):
        is_page = bool(result.task.role & Role.PAGE)
        pages += is_page
        if result.is_failure or (result.is_retryable and not result.is_refused):
            failed.add(result.url, result.reason, result.referrer)
        elif result.status in _REFUSALS or result.is_refused:
            refused.add(result.url, result.reason, result.referrer)
            refused_pages += is_page
    refused.problem = 2 * refused_pages > pages
    failed.printed = False  # They are among the broken links, which only --quiet leaves out.
    if refused.problem:
        summary.remarks.append("Most pages were refused: a firewall or a rate limit may block us.")
    if summary.reasons[Outcome.SKIPPED, Reason.NOFOLLOW] > pages:
        hidden = summary.table("Not warmed, as obey_robots = yes", "URL", "Reason", problem=True)
        for result in spider.results.where(Outcome.SKIPPED):
            if result.cause is Reason.NOFOLLOW:
                hidden.add(result.url, result.reason)
    summary.figures["failed"] = f"{failed.total:,}"
    summary.status = summary.status or int(bool(failed.total or refused.problem))


def _tell_cache(spider: Crawl, summary: Summary) -> None:
    cold = summary.table("Still not served from the cache", "URL", "Likely cause", printed=True)
    table = summary.table("Cache results", "URL", "Variant", "Before", "After", "Milliseconds")
    states: list[Counter[str]] = [Counter(), Counter()]
    times = [array("f"), array("f")]
    for result in spider.results.where(has_notes=True):
        for name, visits in result.notes.get("_visits", {}).items():
            for turn, (state, seconds, _) in enumerate(visits[:2]):
                states[turn][state] += 1
                times[turn].append(seconds)
            state, seconds, cause = visits[-1]
            after = state if len(visits) > 1 else ""
            table.add(result.url, name, visits[0][0], after, round(seconds * 1000))
            if after == "miss" or (after == "unknown" and cause):
                variant = "" if name == "default" else f" ({name})"
                cold.add(result.url, (cause or "no header says why") + variant)
    cold.problem = not states[1]["hit"]
    for when, seen, seconds in zip(("before", "after"), states, times, strict=True):
        if seen.keys() - {"unknown"}:
            summary.figures[f"hits {when}"] = f"{seen['hit'] / seen.total():.0%}"
        if seconds:
            summary.figures[f"median {when}"] = f"{statistics.median(seconds) * 1000:,.0f} ms"
    if states[0].keys() == {"unknown"} and not states[1].keys() - {"unknown"}:
        summary.remarks.append("No response had a header that tells a hit from a miss.")
