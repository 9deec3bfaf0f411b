"""job = snapshot: says what was saved, and what the copy lacks and why."""

from collections import Counter
from itertools import islice

from spider_base.plugin import Change, Crawl, Options, Outcome, Reason, Role, Summary
from spider_base.text import counted

_CURES: dict[str, str] = {
    Reason.OUT_OF_SCOPE: "out of scope, as external = none",
    Reason.NOT_A_TARGET: "left out by target_url",
    Reason.IGNORED: "left out by ignore_urls",
}


def setup(spider: Crawl, options: Options) -> None:
    spider.set_policy(unsaved_assets=False)
    if spider.config.verify_cache:
        spider.log.warning("verify_cache does nothing in a snapshot; it goes with job = warm")
    spider.on_start(lambda _: spider.remember({"first seed": next(iter(spider.config.seeds.urls))}))

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        unchanged = summary.changes[Change.UNCHANGED]
        summary.figures["saved"] = f"{summary.saved - unchanged:,}"
        if unchanged:
            summary.figures["unchanged"] = f"{unchanged:,}"
        if summary.saved:
            _tell_of_missing_assets(spider, summary)
            _tell_of_sitemap(spider, summary)
        elif summary.outcomes[Outcome.OK]:
            _tell_why_nothing(spider, summary)


def _tell_why_nothing(spider: Crawl, summary: Summary) -> None:
    config = spider.config
    pattern = config.target_url
    if pattern and not any(config.saves(each.url) for each in spider.results.where(Outcome.OK)):
        summary.remarks.append(f"Nothing was saved: no URL matched target_url = {pattern.pattern}")
    elif not config.stores:
        summary.remarks.append("Nothing was saved, as stores is none.")


def _tell_of_missing_assets(spider: Crawl, summary: Summary) -> None:
    results = spider.results
    table = summary.table("Missing stylesheets and scripts", "URL", "Reason", "Source")
    kinds: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for asset in results.where(*set(Outcome) - {Outcome.OK}, role=Role.STYLE | Role.SCRIPT):
        is_lacking = asset.reason and not asset.path and asset.cause is not Reason.NOT_REACHED
        source = results.get(asset.referrer or "") if is_lacking else None
        if source and asset.reason and (source.change or source.location):
            kinds["stylesheet" if asset.task.role & Role.STYLE else "script"] += 1
            reasons[_CURES.get(asset.reason, asset.reason)] += 1
            table.add(asset.url, asset.reason, asset.referrer)
    if table.total:
        what = " and ".join(counted(n, kind) for kind, n in sorted(kinds.items(), reverse=True))
        why = "; ".join(reason for reason, _ in reasons.most_common(3))
        summary.remarks.append(f"Saved pages lack {what} ({why}), such as {table.rows[0][0]}")


def _tell_of_sitemap(spider: Crawl, summary: Summary) -> None:
    results = spider.results
    for seed in () if spider.config.sitemaps else islice(results.where(role=Role.SEED), 100):
        named = spider.sitemaps_of(seed.url)
        if named and not any((met := results.get(url)) and met.status for url in named):
            summary.remarks.append(
                f"robots.txt names the sitemap {named[0]}, which was not used. "
                "For pages that no link leads to, set sitemaps = yes."
            )
            return
