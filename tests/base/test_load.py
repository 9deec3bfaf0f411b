import math
import os
import sys
import threading
from types import SimpleNamespace

import pytest

from spider_base import load

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(load.all_cores()) < 2, reason="needs Linux and two cores"
)


@pytest.fixture
def crawl_with(monkeypatch):
    """A Load, a crawl thread, and a function that lets a second pass at that use of CPU."""
    clock = SimpleNamespace(wall=0, cpu=0)
    time = SimpleNamespace(monotonic=lambda: clock.wall, process_time=lambda: clock.cpu)
    monkeypatch.setattr(load, "time", time)
    gauge, over = load.Load(thread_count=8), threading.Event()
    thread = threading.Thread(target=over.wait)
    thread.start()

    def second(cores):
        clock.wall, clock.cpu = clock.wall + 1, clock.cpu + cores
        gauge.tick()

    yield gauge, thread, second
    over.set()
    thread.join()
    gauge.pool.close()


def test_threads_keep_to_one_core_only_while_the_cpu_is_the_limit(crawl_with):
    (gauge, thread, second), cores = crawl_with, load.all_cores()
    gauge.may_confine([thread])
    for _ in range(2):
        gauge.pool.call(len, b"", holds_gil=False)
    second(1)
    [process], own = gauge.pool.pids, os.sched_getaffinity(thread.native_id)
    assert (len(own), os.sched_getaffinity(process)) == (1, cores - own)
    assert os.sched_getaffinity(0) == cores  # The main thread is the user's.
    second(0.5)  # As when another program shares that core.
    assert os.sched_getaffinity(thread.native_id) == os.sched_getaffinity(process) == cores


@pytest.mark.parametrize(("calls", "used"), [(9, 0.3), (1, 1)])
def test_nothing_starts_if_there_is_nothing_to_gain(crawl_with, calls, used):
    gauge, thread, second = crawl_with
    gauge.may_confine([thread])
    for _ in range(calls):
        gauge.pool.call(len, b"")
    second(used)
    assert (gauge.pool.pids, os.sched_getaffinity(thread.native_id)) == ([], load.all_cores())


@pytest.mark.parametrize("holds_gil", [True, False])
def test_threads_on_all_cores_hand_over_only_what_holds_the_gil(crawl_with, holds_gil):
    gauge, thread, second = crawl_with
    for _ in range(2):
        gauge.pool.call(len, b"", holds_gil=holds_gil)
    second(1)
    assert len(gauge.pool.pids) == holds_gil
    assert os.sched_getaffinity(thread.native_id) == load.all_cores()


@pytest.mark.parametrize(
    ("elapsed", "used", "is_limited"), [(0.001, 1, True), (0.05, 1, False), (0.001, 0.3, False)]
)
def test_fewer_tasks_start_only_while_the_cpu_is_the_limit(crawl_with, elapsed, used, is_limited):
    gauge, _, second = crawl_with
    gauge.observe(elapsed)
    second(used)
    assert gauge.most_tasks == (len(load.all_cores()) + 1 if is_limited else math.inf)
    second(used)  # Nothing has come back since.
    assert gauge.most_tasks == math.inf


@pytest.mark.parametrize("hook", [None, "on_result", "on_start"])
def test_a_users_code_is_never_confined(site, spider, monkeypatch, hook):
    """The threads and programs that it starts would inherit the one core."""
    calls, crawler = [], spider(site({"/": "page"}).url)
    monkeypatch.setattr(load.Load, "may_confine", lambda *_: calls.append(1))
    if hook:
        getattr(crawler, hook)(lambda _: None)
    crawler.run()
    assert len(calls) == (hook is None)
