"""Spreads work that holds the GIL over the cores, where a process can safely fork."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Job = TypeVar("Job")
# Bytes for one child, which then ends. So the cores stay level, and none outlives a killed parent.
BATCH = 8 * 2**20
_LEAST_FOR_A_CHILD = BATCH // 16


def run_all(
    work: Callable[[Job], None], jobs: Iterable[Job], size_of: Callable[[Job], int]
) -> Iterator[list[Job]]:
    """Yields each batch when it is done. The work's only effect may be on files."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
    children: list[tuple[int, list[Job]]] = []

    def done(child: int, batch: list[Job]) -> list[Job]:
        if not child or not _succeeded(child):  # Done here, a fault is raised with its cause.
            for job in batch:
                work(job)
        return batch

    try:
        for batch, size in _batches(jobs, size_of):
            if len(children) > cores:
                yield done(*children.pop(0))
            alone = threading.active_count() == 1  # A child could find another thread's lock held.
            forks = alone and cores > 1 and size > _LEAST_FOR_A_CHILD
            children.append((_fork(work, batch) if forks else 0, batch))
        while children:
            yield done(*children.pop())
    finally:
        for child, _ in children:
            _succeeded(child)


def _batches(jobs: Iterable[Job], size_of: Callable[[Job], int]) -> Iterator[tuple[list[Job], int]]:
    batch, size = [], 0
    for job in jobs:
        batch.append(job)
        if (size := size + size_of(job)) >= BATCH:
            yield batch, size
            batch, size = [], 0
    yield batch, size


def _fork(work: Callable[[Job], None], batch: list[Job]) -> int:
    """The child's id, or 0 if there can be none."""
    try:
        child = os.fork()
    except OSError:
        return 0
    if child:
        return child
    try:
        for job in batch:
            work(job)
        os._exit(0)
    finally:
        os._exit(1)


def _succeeded(child: int) -> bool:
    try:
        return bool(child) and os.waitpid(child, 0)[1] == 0
    except ChildProcessError:  # The program reaps its children itself.
        return False
