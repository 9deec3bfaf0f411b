"""job = snapshot: says what was saved and what changed, or which setting saved nothing."""

from crawl_thread import Crawl
from spider_base.output.summary import Summary
from spider_base.values import Outcome
from spider_plugins import Options


def setup(spider: Crawl, options: Options) -> None:
    config = spider.config

    @spider.on_start
    def spare_assets(_: Crawl) -> None:
        spider.scope.only_saved_assets = bool(spider.stores)

    @spider.on_finish
    def summarize(summary: Summary) -> None:
        summary.figures["saved"] = f"{summary.saved:,}"
        changes = summary.changes
        if spider.mode == "refresh" or changes.keys() - {"new"}:
            kinds = "new", "changed", "unchanged", "gone"
            summary.remarks.append(
                "Since the last snapshot: " + ", ".join(f"{changes[k]:,} {k}" for k in kinds) + "."
            )
            table = summary.table("Changes", "URL", "Change", "File")
            for result in spider.state.results("change != 'unchanged'"):
                table.add(result.url, result.change, result.path)
        if summary.outcomes[Outcome.OK] and not summary.saved:
            if not spider.stores:
                summary.remarks.append("Nothing was saved, as stores is none.")
            elif config.target_url:
                summary.remarks.append(
                    f"Nothing was saved: no URL matched target_url = {config.target_url.pattern}"
                )
