"""What the command does before its imports, which take most of a small crawl's time."""

import gc
import sys

from spider_base.load import all_cores
from spider_base.processes import start_spare


def prepare() -> None:
    gc.disable()  # Imports make no garbage. process.py turns it on again.
    if sys.platform == "linux" and len(all_cores()) > 1:
        start_spare("spider_base.drafts")  # It gets ready on a core that is idle until then.


def main() -> None:
    """The installed command, which is the same as `python mini_spider.py`."""
    import runpy

    runpy.run_module("mini_spider", run_name="__main__")
