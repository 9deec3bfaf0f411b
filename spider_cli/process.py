"""Settings of the whole process that suit a crawl. The command applies them; a library may not."""

import gc
import sys
from contextlib import suppress

# glibc's M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX. Left alone, the first two rise with
# the first large body, and each thread has an arena that then keeps the memory of its largest.
_MALLOC_OPTIONS = {-1: 4 * 2**20, -3: 2**20, -8: 4}
_OPEN_FILES = 4096


def tune() -> None:
    gc.freeze()  # What the imports made need not be looked at in every collection.
    gc.set_threshold(10_000)
    gc.enable()
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS starts with 256.
            if 0 < soft < _OPEN_FILES:
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard % 2**63), hard))
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError):  # Another C library.
            import ctypes

            for option, value in _MALLOC_OPTIONS.items():
                ctypes.CDLL(None).mallopt(option, value)


def wind_down() -> None:
    gc.freeze()  # The exit need not search all that is left for garbage.
