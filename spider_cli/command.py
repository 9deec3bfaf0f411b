"""One run of the command: from its arguments to its exit status, signals included."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from spider_base.plugin import ConfigError, Crawl, CrawlError
from spider_base.processes import end_spare
from spider_cli import flags, process
from spider_cli.formats import Pipe
from spider_cli.terminal import Terminal, say

_AFTER_SIGPIPE = 141


def run(arguments: Sequence[str] | None, new_spider: Callable[..., Any]) -> int:
    signals: list[int] = []
    try:
        config, options = flags.read(arguments)
        process.tune()
        if options.serve:
            from spider_cli.serve import serve

            end_spare()
            serve(config, options.port)
        terminal, pipe = Terminal(config, quiet=options.quiet), Pipe()
        stop_on_signals = partial(_stop_on_signals, signals=signals)
        spider = new_spider(config, _front_end=[terminal.setup, pipe.setup, stop_on_signals])
        summary = spider.run()
        if pipe.is_closed:  # As after `| head`. A check has still found what it found.
            return int(summary.status) or _AFTER_SIGPIPE * summary.stopped
        terminal.show(spider, summary)
    except (ConfigError, CrawlError) as error:
        say(f"mini_spider: {error}", error=True)
        return 2 if isinstance(error, ConfigError) else 3
    except KeyboardInterrupt:
        signals.append(signal.SIGINT)
    process.wind_down()
    return 128 + signals[0] if signals else int(summary.status)


def _stop_on_signals(spider: Crawl, signals: list[int]) -> None:
    started = threading.Event()
    spider.on_start(lambda _: started.set())

    def handle(number: int, _: object) -> None:
        signals.append(number)
        if len(signals) > 1:  # The second is obeyed at once: a crawl survives being killed.
            if started.is_set():
                spider.output.close()
            os._exit(128 + number)
        spider.stop()
        if not started.is_set():  # A login or a long seed list would keep the user waiting.
            raise KeyboardInterrupt

    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handle)
        signal.signal(signal.SIGTERM, handle)
        if hasattr(signal, "SIGHUP"):  # A closed terminal stops nothing.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
