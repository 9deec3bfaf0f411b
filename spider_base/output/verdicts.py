"""What only the whole crawl can tell: where redirects end, who links to what is broken, totals."""

from collections.abc import Iterator

from spider_base.output.state import CrawlState
from spider_base.frontier.scope import MAX_HOPS, TOO_MANY_REDIRECTS
from spider_base.output.summary import Summary
from spider_base.values import BrokenLink, Outcome, Result, Role

PLUGIN_ERROR = "plug-in error"


def is_guess(result: Result) -> bool:
    return bool(result.task.role & Role.GUESS and not result.task.role & (Role.PAGE | Role.ASSET))


def final_results(state: CrawlState, summary: Summary) -> Iterator[Result]:
    """Every URL that was met, as reports show it. A guess that came to nothing is left out."""
    for result in state.results():
        if result.outcome is Outcome.OK:
            yield result
        elif not is_guess(result):
            waiting = result.outcome is Outcome.SKIPPED and not result.reason
            yield result._replace(reason=f"not reached: {summary.ended_by}") if waiting else result


def end_of(state: CrawlState, result: Result) -> Result:
    """Where a chain of redirects ends. A loop, or too long a chain, ends broken at its start."""
    start, met = result, {result.url}
    while result.location and result.outcome is not Outcome.UNVERIFIED:
        following = state.result(result.location)
        if following is None:
            break
        if following.url in met:
            return start._replace(outcome=Outcome.BROKEN, reason="redirect loop")
        if len(met) > MAX_HOPS or following.reason == TOO_MANY_REDIRECTS:
            return start._replace(outcome=Outcome.BROKEN, reason=TOO_MANY_REDIRECTS)
        met.add(following.url)
        result = following
    return result


def find_broken_links(state: CrawlState) -> None:
    """Give the state a line for every source of every link that leads nowhere."""
    dead: dict[str, tuple[int | None, str | None]] = {}
    loops, unlinked = [], []
    for result in state.results("outcome IN ('broken', 'redirect')"):
        end = end_of(state, result)
        if end.outcome is not Outcome.BROKEN or is_guess(result):
            continue
        via = "" if end.url == result.url else f" at {end.url}"
        dead[result.url] = end.status, f"{end.reason}{via}"
        if not via and result.outcome is Outcome.REDIRECT:
            loops.append(end)
        # Seeds and robots.txt's sitemaps have no page for a source.
        source = result.referrer or ""
        if not source or (result.task.role & Role.SITEMAP and source.endswith("/robots.txt")):
            unlinked.append(BrokenLink(result.url, source, *dead[result.url], ""))
    for loop in loops:
        state.amend(loop.url, Outcome.BROKEN, loop.reason or "")
    state.add_broken_links(unlinked)
    state.add_broken_links(
        BrokenLink(url, source, *dead[url], text) for url, source, text in state.links_to(dead)
    )


def seed_failure(state: CrawlState) -> str | None:
    """Why no seed gave a page, if none did and none is still waiting."""
    first = None
    for seed in state.results("role & ?", Role.SEED):
        if not seed.reason and seed.outcome is not Outcome.REDIRECT:
            return None
        if (seed.reason or "").startswith(PLUGIN_ERROR) or (seed.status == 200 and seed.size):
            return None
        first = first or (None if seed.referrer else seed)
    if first is None:
        return None
    return f"no seed gave a page. {first.url}: {end_of(state, first).reason}"


def count(state: CrawlState, summary: Summary) -> None:
    for result in final_results(state, summary):
        summary.outcomes[result.outcome] += 1
        if result.reason:
            summary.reasons[result.outcome, result.reason] += 1
        if result.change:
            summary.changes[result.change] += 1
            if result.change != "gone":
                summary.saved += 1
                summary.saved_bytes += result.size or 0
    for link in state.broken_links():
        summary.broken_links.add(link.url, link.reason, link.source, link.text)
