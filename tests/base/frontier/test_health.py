"""The state machine of a host's health, against made-up servers on a fake clock."""

import math
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spider_base.frontier import health
from spider_base.frontier.health import WITNESS, Ask, Health, Rules, State
from spider_base.reasons import Reason, status_text
from spider_base.values import NO_LINKS, Attempt, Outcome, Result, Sign, Task

HOME = "http://a.test/home"


@pytest.fixture(autouse=True)
def _real_waits(monkeypatch):
    monkeypatch.setattr(health, "FIRST_BACK_OFF", 0.5)


def attempt_for(task, status, retry_after):
    reason = None if status == 200 else status_text(status) if status else Reason.HUNG_UP
    result = Result(task, Outcome.BROKEN if reason else Outcome.OK, reason, status)
    refused, failed = status == 429 or retry_after, status in (None, 403, 500, 503)
    sign = Sign.REFUSAL if refused else Sign.FAILURE if failed else Sign.GOOD
    return Attempt(result, NO_LINKS, 0, sign, result.is_retryable, retry_after, 0, status == 200)


def simulate(server, pages, threads=4, retries=2, max_wait=300, latency=0.03):
    """One host's crawl. `server(url, now)` gives a status, or it and a Retry-After."""
    host = Health(Rules(retries, max_wait, 30, 0.1))
    run = SimpleNamespace(final={}, sent=[], now=0.0, host=host)
    waiting, flying, next_start = [(0, Task(HOME))], [], 0

    def apply(ruling):
        for each in ruling.void:
            waiting.insert(0, (0, each.result.task._replace(attempt=0)))
        for each in ruling.stand:
            task = each.result.task
            if each.retryable and task.attempt < retries:
                due = run.now + health.back_off(task.attempt + 1)
                waiting.insert(0, (due, task._replace(attempt=task.attempt + 1)))
            else:
                assert run.final.setdefault(task.url, each.result) is each.result
                more = range(pages if task.url == HOME else 0)
                waiting.extend((0, Task(f"http://a.test/{n}")) for n in more)

    while (waiting or flying or not host.is_settled) and host.state is not State.GIVEN_UP:
        assert run.now < 5000
        while flying and flying[0][0] <= run.now:
            apply(host.observe(*flying.pop(0)[1:], run.now))
        if not waiting and not flying:
            apply(host.wind_up(run.now, math.inf))
        ask = (
            host.next_request(run.now) if len(flying) < threads and run.now >= next_start else None
        )
        due = next((each for each in waiting if each[0] <= run.now), None)
        if ask is Ask.WITNESS or (ask and due):
            task = host.witness if ask is Ask.WITNESS else waiting.pop(waiting.index(due))[1]
            host.start(key := WITNESS if ask is Ask.WITNESS else task.url)
            answer = server(task.url, run.now)
            status, wait = answer if isinstance(answer, tuple) else (answer, 0)
            run.sent.append((run.now, task.url, status))
            flying.append((run.now + latency, key, attempt_for(task, status, wait)))
            next_start = run.now + max(0.1, host.interval)
        run.now += 0.01
    run.failed = {url for url, result in run.final.items() if result.reason}
    return run


TROUBLE = st.sampled_from([None, 403, 429, 500, 503, (429, 3), (503, 1)])
SETTINGS = st.fixed_dictionaries(
    {"threads": st.integers(1, 8), "retries": st.integers(1, 3), "latency": st.floats(0.01, 0.4)}
)


@given(
    TROUBLE, st.floats(0.5, 3), st.floats(2, 40), st.sets(st.integers(0, 29), max_size=4), SETTINGS
)
def test_an_outage_breaks_no_url_and_hides_no_broken_one(trouble, start, length, dead, settings):
    broken = {f"http://a.test/{n}" for n in dead}

    def server(url, now):
        return trouble if start < now < start + length else 500 if url in broken else 200

    run = simulate(server, 30, **settings)
    assert (len(run.final), run.failed) == (31, broken)
    assert sum(start < when < start + length for when, *_ in run.sent) < 25 + length / 2


@given(st.sampled_from([None, 403, 500, 503]), st.sets(st.integers(0, 19), min_size=1), SETTINGS)
def test_urls_that_always_fail_on_a_well_host_get_their_verdict(fault, dead, settings):
    broken = {f"http://a.test/{n}" for n in dead}
    run = simulate(lambda url, _: fault if url in broken else 200, 20, **settings)
    assert (len(run.final), run.failed) == (21, broken)


@given(TROUBLE, st.integers(0, 60), SETTINGS)
def test_a_site_that_stays_away_is_given_up_on_after_max_wait(trouble, max_wait, settings):
    run = simulate(lambda _, now: trouble if now > 1 else 200, 99, max_wait=max_wait, **settings)
    assert (run.host.state, run.failed) == (State.GIVEN_UP, set())
    assert max_wait - 3 <= run.now < max_wait + 5


def rate_limited(period, refusal):
    """A server that answers one request in each period."""
    last = [-math.inf]

    def server(_, now):
        if now - last[0] < period:
            return refusal
        last[0] = now
        return 200

    return server


@given(st.sampled_from([429, 503]), st.sampled_from([0.15, 0.2, 0.35, 0.5, 1]), st.integers(1, 8))
def test_a_rate_limit_is_found_and_kept_to(status, period, threads):
    run = simulate(rate_limited(period, status), 200, threads=threads)
    statuses = Counter(status for *_, status in run.sent)
    assert (len(run.final), run.failed) == (201, set())
    assert statuses[status] < 0.15 * statuses.total()
    assert run.now < 1.7 * 200 * period


@given(st.floats(1, 9), st.sampled_from([429, 503, (429, 1), (503, 1)]))
def test_the_witness_does_not_take_every_turn_of_a_slow_limit(period, refusal):
    run = simulate(rate_limited(period, refusal), 6)
    assert (len(run.final), run.failed) == (7, set())


@given(st.sampled_from([429, (429, 1)]), st.floats(5, 100), st.sets(st.integers(0, 19), min_size=1))
def test_a_limit_on_a_part_of_the_site_is_waited_out(refusal, length, limited):
    urls = {f"http://a.test/{n}" for n in limited}
    run = simulate(lambda url, now: refusal if url in urls and now < length else 200, 20)
    assert (len(run.final), run.failed) == (21, set())


def test_nothing_is_sent_within_a_retry_after():
    run = simulate(lambda _, now: (429, 4) if 1 < now < 20 else 200, 30, threads=1)
    pairs = zip(run.sent, run.sent[1:], strict=False)
    gaps = [later - when for (when, _, status), (later, *_) in pairs if status == 429]
    assert (min(gaps) >= 4, run.failed) == (True, set())


def test_a_lone_error_costs_its_retries_and_no_pause():
    run = simulate(lambda url, _: 500 if url.endswith("/3") else 200, 40)
    assert (len(run.sent), run.now < 4.6) == (1 + 40 + 2, True)


def test_the_pace_recovers():
    run = simulate(lambda _, now: 429 if 1 < now < 3 else 200, 150)
    assert (run.host.interval, run.host.threads > 8) == (0, True)
