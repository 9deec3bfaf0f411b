"""Settings of the whole process that suit a crawl. The command applies them; a library may not."""

import gc
import sys
from contextlib import suppress

# glibc's M_MXFAST, M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. A tree is thousands of small blocks that
# are freed at once. Without fast bins they merge as they go, and can be given back to the system.
_MALLOC_OPTIONS = {1: 0, -1: 4 * 2**20, -3: 2**20}


def tune() -> None:
    gc.freeze()  # What the imports made need not be looked at in every collection.
    gc.set_threshold(10_000)
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError):  # Another C library.
            import ctypes

            for option, value in _MALLOC_OPTIONS.items():
                ctypes.CDLL(None).mallopt(option, value)
