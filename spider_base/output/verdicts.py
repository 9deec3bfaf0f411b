"""What only the whole crawl can tell: who links to what is broken, and the totals."""

from itertools import islice

from spider_base.output.results import Results
from spider_base.output.summary import MAX_ALIKE, MAX_ROWS, Source, Summary
from spider_base.reasons import CODE_ERRORS, Reason
from spider_base.text import counted
from spider_base.values import DEPARTURES, BrokenLink, Change, Outcome, Role, Wait


def find_broken_links(results: Results) -> None:
    """Add a line for every source of every link that leads nowhere."""
    dead: dict[str, tuple[int | None, str | None]] = {}
    loops, unlinked = [], []
    for result in results.where(Outcome.BROKEN, Outcome.REDIRECT):
        end = results.end_of(result)
        if end.outcome is not Outcome.BROKEN or result.is_guess:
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
        results.amend(loop.url, Outcome.BROKEN, loop.reason or "")
    results.add_broken_links(unlinked)
    results.add_broken_links(
        BrokenLink(url, source, *dead[url], text) for url, source, text in results.links_to(dead)
    )


def seed_failure(results: Results) -> str | None:
    """Why no seed gave a page, if none did and none is still waiting."""
    first = None
    for seed in results.where(role=Role.SEED):
        has_page = seed.outcome is Outcome.OK or (seed.size is not None and not seed.location)
        if has_page or seed.cause in (Reason.NOT_REACHED, *CODE_ERRORS):
            return None
        first = first or (None if seed.referrer else seed)
    return first and f"no seed gave a page. {first.url}: {results.end_of(first).reason}"


def trouble(missing: tuple[Wait, ...], waiting: int, *, resumes: bool) -> str:
    told = "; ".join(map(describe_wait, missing[:3]))
    told += f"; and {len(missing) - 3} more hosts" if missing[3:] else ""
    advice = "The same command goes on from here." if resumes else "Try again later."
    if any(wait.reason == Reason.NOTICE for wait in missing):
        advice += " If the pages have really changed so, run with --fresh."
    return f"not finished, with {counted(waiting, 'URL')} still waiting: {told}. {advice}"


def describe_wait(wait: Wait) -> str:
    asks = f", and asks for {wait.retry_after:,.0f} s" if wait.retry_after else ""
    return f"{wait.host} has failed for {wait.seconds:,.0f} s ({wait.reason}){asks}"


def shut_out(results: Results) -> str | None:
    """Why the site was not really seen, if it turned down most of its pages one by one."""
    unverified = results.where(Outcome.UNVERIFIED, role=Role.PAGE)
    refused = [each for each in unverified if each.in_scope and each.is_refused]
    fine = (each for each in results.where(Outcome.OK, role=Role.PAGE) if each.in_scope)
    if not refused or next(islice(fine, len(refused) - 1, None), None):
        return None
    return f"the site turned down most of its pages. {refused[0].url}: {refused[0].reason}"


def count(results: Results, summary: Summary) -> None:
    for result, number in results.totals():
        is_link = not (result.is_guess and result.change == Change.GONE)
        summary.outcomes[result.outcome] += number * is_link
        if result.reason and is_link:
            summary.reasons[result.outcome, result.reason] += number
            if result.cause in CODE_ERRORS:  # Perhaps in a run that this one resumed.
                summary.status = 1
        if result.change:
            summary.changes[result.change] += number
            if result.change not in DEPARTURES:
                summary.saved += number
    if summary.reasons[Outcome.SKIPPED, Reason.OUT_OF_SCOPE]:
        summary.outside_hosts = results.hosts_out_of_scope()
    table = summary.broken_links
    for url, number in results.new_broken_urls():
        if len(table.rows) < MAX_ROWS:
            for link in results.broken_links(url, MAX_ALIKE):
                table.add(url, link.reason, Source(link), link.text)
            table.total, table.counts[url] = table.total - table.counts[url], number
        table.total += number
