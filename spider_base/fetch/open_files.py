"""How many files and sockets this process can afford. A lack of them is never a link's fault."""

import errno
import os
import sys

from spider_base.errors import CrawlError

_SPARE = 24  # For the crawl state, logs, stores and imports.
_FOR_A_THREAD = 3  # Two sockets that race to connect, and a file.
_SHORTAGES = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS}


def _free() -> int:
    if sys.platform == "win32":
        return 2**14
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    in_use = len(os.listdir("/dev/fd")) if os.path.isdir("/dev/fd") else 0
    return (limit if limit > 0 else 2**20) - in_use - _SPARE


def most_threads() -> int:
    return max(1, _free() // (_FOR_A_THREAD + 1))


def most_idle(thread_count: int) -> int:
    """Connections that can be kept alive beside those in use."""
    return max(1, _free() - _FOR_A_THREAD * min(thread_count, most_threads()))


def raise_if_short(error: BaseException) -> None:
    if isinstance(error, OSError) and error.errno in _SHORTAGES:
        raise CrawlError(
            f"this process has run short ({error.strerror}). Raise `ulimit -n` or lower "
            "thread_count, and run the same command again."
        ) from error
