from types import SimpleNamespace

import pytest

from spider_base.frontier import load


@pytest.mark.parametrize(
    ("elapsed", "cpu", "limit"), [(0.001, 1, load.CORES + 1), (0.05, 1, 64), (0.001, 0.3, 64)]
)
def test_fewer_tasks_start_only_while_the_cpu_is_the_limit(monkeypatch, elapsed, cpu, limit):
    now = 0
    clock = SimpleNamespace(monotonic=lambda: now, process_time=lambda: now * cpu)
    monkeypatch.setattr(load, "time", clock)
    gauge, now = load.Load(64), 1
    gauge.observe(elapsed)
    assert gauge.limit == limit
    now = 2
    gauge.observe(None)  # Nothing has come back since.
    assert gauge.limit == 64
