"""job = snapshot: says what was saved and what changed, or which setting saved nothing."""

from spider_base.plugin import Change, Crawl, Mode, Options, Outcome, Reason, Summary


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config
    spider.set_policy(unsaved_assets=False)

    @spider.on_idle
    def ask_for_unlinked(_: Crawl) -> None:
        """What was saved and has lost its links may be gone, or hidden behind a notice."""
        results = spider.results
        if spider.mode is Mode.START or any(
            each.cause is Reason.TOO_DEEP for each, _ in results.totals()
        ):
            return  # The links may be there, beyond max_depth.
        urls = (each.url for each in results.only_earlier() if "#" not in each.url)
        spider.add_urls([u for u in urls if spider.in_scope(u) and not results.get(u)], guess=True)

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        summary.figures["saved"] = f"{summary.saved:,}"
        changes, results = summary.changes, spider.results
        if spider.mode is Mode.REFRESH or changes.keys() - {Change.NEW}:
            summary.remarks.append(
                "Since the last snapshot: " + ", ".join(f"{changes[k]:,} {k}" for k in Change) + "."
            )
            table = summary.table("Changes", "URL", "Change", "File")
            for result in results.where(change=set(Change) - {Change.UNCHANGED}):
                table.add(result.url, result.change, result.path)
        if summary.outcomes[Outcome.OK] and not summary.saved:
            pattern = config.target_url
            if pattern and not any(config.saves(each.url) for each in results.where(Outcome.OK)):
                remark = f"Nothing was saved: no URL matched target_url = {pattern.pattern}"
                summary.remarks.append(remark)
            elif not config.stores:
                summary.remarks.append("Nothing was saved, as stores is none.")
