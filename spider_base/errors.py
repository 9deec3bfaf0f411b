"""What can go wrong, by how much it stops: the start, the crawl, or one page."""

from spider_base.values import Outcome


class ConfigError(ValueError):
    """A setting, seed or plug-in is unusable. Nothing was fetched or written."""


class CrawlError(Exception):
    """The job cannot be done. Finished work is kept for the next run."""


class PageError(Exception):
    """One URL gave no page, and the crawl goes on."""

    def __init__(self, reason: str, outcome: Outcome = Outcome.BROKEN) -> None:
        super().__init__(reason)
        self.reason, self.outcome = str(reason), Outcome(outcome)


def missing_driver(error: ImportError, package: str) -> ConfigError:
    return ConfigError(
        f"this needs the module {error.name}; install it with: pip install {package}"
    )
