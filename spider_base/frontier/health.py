"""One host's health: a state machine that tells a URL's fault from its host's trouble.

A URL's last failure stands only once a later request has shown the host to be well. That can be
a *witness*: a URL that has worked before. A failure in trouble is void, and costs no retry.

    WELL ─ failures in a row ─► UNSURE ─ the witness fails ─► TROUBLE ─ out of time ─► GIVEN_UP
      └──────────────── a refusal, such as 429 ──────────────►   │  ▲
                                                  out of retries ▼  │ the rest is done
                                                                PARKED

Any good answer to a probe leads back to WELL. It is pure: the caller gives the time.
"""

import math
from collections import Counter
from collections.abc import Container
from enum import Enum, auto
from typing import NamedTuple

from spider_base.reasons import Reason
from spider_base.urls import origin_of
from spider_base.values import Attempt, Change, Sign, Task

FIRST_BACK_OFF = 0.5
WITNESS = ""  # Stands for the witness's URL among the requests in flight.
_FEWEST_IN_A_ROW, _MOST_IN_A_ROW = 2, 16  # Failures before the witness is asked.
_STRIKES = 2  # How often a URL is refused beside a good witness, before the refusal is its own.
_LONGEST_DELAY = 2
_MOST_DOUBTED = 1000
# After a refusal the interval grows by a third, and shrinks a little with each good answer. So
# a rate limit refuses about one request in fifteen. After a long good run it shrinks faster.
_SLOWER, _FASTER, _MUCH_FASTER, _LONG_RUN = 1.3, 0.992, 0.9, 50
_LEAST_INTERVAL, _FIRST_INTERVAL, _MOST_INTERVAL = 0.001, 0.05, 30


def back_off(failures: int) -> float:
    return min(FIRST_BACK_OFF * 2.0 ** min(failures - 1, 20), 30)


class State(Enum):
    WELL = auto()
    UNSURE = auto()
    TROUBLE = auto()
    PARKED = auto()
    GIVEN_UP = auto()


class Ask(Enum):
    TASK = auto()
    WITNESS = auto()


class Rules(NamedTuple):
    retries: int
    max_wait: float
    timeout: float
    interval: float
    always_refused: Container[str] = ()  # URLs whose refusal an earlier run found to be their own.


class Ruling(NamedTuple):
    stand: tuple[Attempt, ...] = ()  # They count: as a result, or as one of the URL's attempts.
    void: tuple[Attempt, ...] = ()  # Their tasks wait again, as if they had not been asked for.


class Health:
    def __init__(self, rules: Rules, witness: Task | None = None, was_away: bool = False) -> None:
        self.state, self.witness, self.was_away = State.WELL, witness, was_away
        self.is_patient = False  # It is in scope and has given a page, so it gets max_wait.
        self.cause: Attempt | None = None  # Of the trouble.
        self.since = self.next_start = 0.0
        self.threads, self.interval = math.inf, 0.0  # Its limits, beside those of the settings.
        self.doubted: list[tuple[int, Attempt]] = []  # Last failures, with their numbers.
        self.own_refusals: list[str] = []
        self._set_aside: list[Attempt] = []  # Refused beside a good witness, but not for long yet.
        self._compares = True
        self._last_good = 0.0
        self._rules = rules
        self._flying: dict[str, int] = {}  # URL -> the request's number
        self._number = self._first_current = 0
        self._alone: str | None = None  # The request in flight that allows no other.
        self._asks = Ask.TASK
        self._probes = self._in_a_row = self._good_run = 0
        self._check_after = _FEWEST_IN_A_ROW
        self._is_last_try = self._is_slow = self._has_recovered = False
        self._suspect: Attempt | None = None  # A refused probe, which waits for the witness.
        self._strikes: Counter[str] = Counter()
        self._own_reason: str | None = None  # A refusal that has turned out to be a URL's own.
        self._last_busy = -math.inf

    @property
    def is_settled(self) -> bool:
        return self.state is State.WELL and not self.doubted and not self._set_aside

    def next_request(self, now: float) -> Ask | None:
        """What may be sent now."""
        if self._alone is not None or len(self._flying) >= self.threads:
            return None
        if self.state is State.WELL:
            return Ask.TASK
        is_asked = self.state in (State.UNSURE, State.TROUBLE) and now >= self.next_start
        return self._asks if is_asked else None

    def is_waiting_for(self, url: str) -> bool:
        return url in self._flying and self.state is not State.GIVEN_UP

    def start(self, url: str, *, alone: bool = False) -> None:
        self._flying[url] = self._number = self._number + 1
        if alone or self.state is not State.WELL:
            self._alone = url

    def observe(self, url: str, attempt: Attempt, now: float) -> Ruling:
        """Take in the answer to `start(url)`."""
        number, is_probe = self._flying.pop(url), url == self._alone
        self._alone = None if is_probe else self._alone
        own = () if url == WITNESS else (attempt,)
        sign = self._sign_of(attempt)
        if sign is Sign.NONE and own:
            return Ruling(own)
        if sign in (Sign.GOOD, Sign.NONE):
            if number < self._first_current or self.state in (State.PARKED, State.GIVEN_UP):
                return Ruling(own)
            return self._good(attempt, own, number, now)
        if self.state is State.TROUBLE and is_probe:
            return self._probe_failed(attempt, own, sign, now)
        if self.state not in (State.WELL, State.UNSURE):
            if self.state is State.TROUBLE and now + attempt.retry_after > self.next_start:
                self._pause(attempt, self._asks, now)
            return Ruling(void=own + self._drop_suspect())
        if number < self._first_current and not attempt.retry_after:
            return Ruling(void=own)
        if not own or sign is Sign.REFUSAL or self._stops_all(attempt):
            return self._begin_trouble(attempt, own, now)
        return self._failed(attempt, number, now)

    def _sign_of(self, attempt: Attempt) -> Sign:
        sign, result = attempt.sign, attempt.result
        if result.reason and result.reason == self._own_reason and not attempt.retry_after:
            return Sign.FAILURE if self.state is not State.TROUBLE else sign
        overloaded = self._is_slow and result.cause is Reason.TIMED_OUT
        # Where a 503 has passed before, it is more likely a rate limit than a broken page.
        limited = self._has_recovered and result.status == 503 and self._is_last(attempt)
        return Sign.REFUSAL if sign is Sign.FAILURE and (overloaded or limited) else sign

    def _stops_all(self, attempt: Attempt) -> bool:
        """Whether no other URL would fare better. The host's other ports may."""
        if not self.witness:
            is_cut_off = (
                attempt.result.has_no_response and attempt.result.cause is not Reason.HUNG_UP
            )
            return attempt.retryable and (attempt.for_robots or is_cut_off)
        return attempt.for_robots and origin_of(self.witness.url) == origin_of(attempt.result.url)

    def _is_last(self, attempt: Attempt) -> bool:
        return not attempt.retryable or attempt.result.task.attempt >= self._rules.retries

    def _good(self, attempt: Attempt, own: tuple[Attempt, ...], number: int, now: float) -> Ruling:
        if (suspect := self._suspect) and not own:
            return self._strike(suspect, now)
        self._last_good = now
        had_worked, result = self.witness and self.state is not State.TROUBLE, attempt.result
        if own:
            self._check_after = _FEWEST_IN_A_ROW
            self._speed_up(attempt)
            self._has_recovered |= result.task.attempt > 0
            if attempt.can_witness:
                self.is_patient |= result.in_scope
                # A static file says less of a site than a page does, and a changed page may be bad.
                is_sound = result.is_page and result.change != Change.CHANGED
                self.witness = result.task if is_sound or not self.witness else self.witness
        elif self.state is State.UNSURE:
            self._check_after = min(2 * self._check_after, _MOST_IN_A_ROW)
        self._be_well()
        if not self.doubted:
            return Ruling(own)
        settled = tuple(each for its, each in self.doubted if its < number)
        self.doubted = [(its, each) for its, each in self.doubted if its >= number]
        return Ruling(settled + own) if had_worked else Ruling(own, settled)

    def _be_well(self) -> None:
        if self.state is State.TROUBLE:
            self._has_recovered = True
            self._strikes.clear()
        self.state, self._in_a_row, self._is_last_try = State.WELL, 0, False

    def _speed_up(self, attempt: Attempt) -> None:
        self._is_slow = attempt.waited > self._rules.timeout / 4
        self._good_run += 1
        if self.interval:
            self.interval *= _FASTER if self._good_run < _LONG_RUN else _MUCH_FASTER
            if self.interval < max(self._rules.interval, _LEAST_INTERVAL):
                self.interval = 0
        if self._good_run % 5 == 0 and not self._is_slow:
            self.threads += 1

    def _slow_down(self, factor: float, least: float) -> None:
        slower = max(self.interval, self._rules.interval, least) * factor
        self.interval, self._good_run = min(slower, _MOST_INTERVAL), 0

    def _failed(self, attempt: Attempt, number: int, now: float) -> Ruling:
        self._in_a_row += 1
        self.cause = attempt
        if self.witness and self._in_a_row >= self._check_after:
            self.check()
        if attempt.result.status == 503 and self._has_recovered and not attempt.result.task.attempt:
            # Two among a few good answers: this is how nginx limits a rate.
            if self._in_a_row == 1 and number - self._last_busy <= 4:
                self._slow_down(_SLOWER, _LEAST_INTERVAL)
                self._last_busy = -math.inf
            else:
                self._last_busy = number
        if self._is_last(attempt) and self._must_wait_for(attempt):
            self._set_aside.append(attempt)
            return Ruling()
        if not self._is_last(attempt) or not (self.witness or attempt.retryable):
            return Ruling((attempt,))
        self.since = now
        self.doubted.append((self._number, attempt))
        return Ruling((self.doubted.pop(0)[1],) if len(self.doubted) > _MOST_DOUBTED else ())

    def _begin_trouble(self, attempt: Attempt, own: tuple[Attempt, ...], now: float) -> Ruling:
        if self.witness:
            self.threads = max(1, min(self.threads, len(self._flying) + 1) // 2)
            soon = self._has_recovered and self._good_run < 3
            self._slow_down(2 if soon else _SLOWER, _FIRST_INTERVAL)
            if attempt.result.has_no_response:  # An outage says little about the right pace.
                self._good_run = _LONG_RUN
        self.state, self.since, self._probes = State.TROUBLE, now, 0
        self._first_current = self._number + 1
        void, self.doubted = tuple(each for _, each in self.doubted), []
        is_final = own and self.witness and attempt.retry_after >= self._rules.max_wait
        if is_final and self._was_refused(attempt) and not attempt.for_robots:
            # It may be this one URL that ends every run.
            self._strikes[attempt.result.url] = _STRIKES
            return self._compare(attempt, now)._replace(void=void)
        self._pause(attempt, Ask.TASK, now)
        return Ruling(void=void + self._put_back(own))

    def _probe_failed(
        self, attempt: Attempt, own: tuple[Attempt, ...], sign: Sign, now: float
    ) -> Ruling:
        self._probes += 1
        can_compare = own and self.witness and not attempt.for_robots and not self._is_last_try
        in_time = now + attempt.retry_after < self.since + self._rules.max_wait
        if can_compare and sign is Sign.REFUSAL and in_time and self._compares:
            return self._compare(attempt, now + attempt.retry_after)
        if self._suspect:  # The witness has failed too, which is all one probe.
            own, self._suspect, self._probes = (self._suspect,), None, self._probes - 1
            self._strikes.clear()
        # Tasks and the witness take turns, as either may be broken for good.
        self._pause(attempt, Ask.WITNESS if can_compare and sign is Sign.FAILURE else Ask.TASK, now)
        return Ruling(void=self._put_back(own))

    def _put_back(self, own: tuple[Attempt, ...]) -> tuple[Attempt, ...]:
        """Without a witness, only other URLs can tell how the host is, so they go first."""
        if self.witness or not own or own[0].for_robots:
            return own
        self.doubted.append((0, own[0]))
        return ()

    def _was_refused(self, attempt: Attempt) -> bool:
        return self.was_away or attempt.result.url in self._rules.always_refused

    def _must_wait_for(self, attempt: Attempt) -> bool:
        """A rate limit may hold for only a part of a site, and gets max_wait all the same."""
        is_limit = attempt.result.status == 429 or attempt.retry_after
        return bool(is_limit) and self.is_patient and not self._was_refused(attempt)

    def _drop_suspect(self) -> tuple[Attempt, ...]:
        """If the host is given up on, the witness will not be asked."""
        if self.state is not State.GIVEN_UP or not (suspect := self._suspect):
            return ()
        self._suspect = None
        return (suspect,)

    def _compare(self, suspect: Attempt, when: float) -> Ruling:
        """Hold a refused probe until the witness has answered."""
        self.cause, self._suspect, self._asks, self.next_start = suspect, suspect, Ask.WITNESS, when
        return Ruling()

    def _strike(self, suspect: Attempt, now: float) -> Ruling:
        self._suspect = None
        self._strikes[suspect.result.url] += 1
        if self._strikes[suspect.result.url] < _STRIKES:
            # It gets twice the pause that was enough for the witness, so no rate limit refuses it.
            pause = min(2 * (now - self._last_good), self._rules.max_wait / 2, 2 * _MOST_INTERVAL)
            self._asks, self._last_good = Ask.TASK, now
            self.next_start = now + max(pause, back_off(self._probes + 1), suspect.retry_after)
            return Ruling(void=(suspect,))
        self._be_well()
        self._own_reason, self._good_run = suspect.result.reason, _LONG_RUN
        if self._must_wait_for(suspect):
            self._set_aside.append(suspect)
            return Ruling()
        self.own_refusals.append(suspect.result.url)
        return Ruling((suspect._replace(retryable=False),))

    def _pause(self, attempt: Attempt, then: Ask, now: float) -> None:
        self.cause, self._asks = attempt, then
        self.next_start = now + max(back_off(self._probes + 1), attempt.retry_after)
        if self.is_patient:
            deadline = self.since + self._rules.max_wait
            if now + attempt.retry_after >= deadline:
                self.state = State.GIVEN_UP
            self.next_start = min(self.next_start, deadline)
        elif self._is_last_try:
            self.state = State.GIVEN_UP
        elif self._probes >= self._rules.retries:
            self.state = State.PARKED

    def delay_for(self, void: Attempt, now: float) -> float:
        """How long a void attempt's task stays out of the queue.

        The next probe is another task if there is one, as this one may be broken for good. But a
        refused one is asked again, to see whether the refusal is its own.
        """
        if self.state is not State.TROUBLE or void.sign is Sign.REFUSAL or not self.witness:
            return 0
        return 1.1 * min(max(self.next_start - now, 0), _LONGEST_DELAY)

    def wind_up(self, now: float, deadline: float) -> Ruling:
        """The rest of the crawl is done. Only a patient host may hold it up beyond `deadline`."""
        if self.state is State.WELL and self.doubted and self._alone is None:
            if not self.witness:
                self.state, self._asks, self._is_last_try = State.TROUBLE, Ask.TASK, True
                self.next_start = self.since + back_off(self._rules.retries + 1)
                return Ruling(void=(self.doubted.pop(0)[1],))
            self.check()
        if self.state is State.WELL and self._set_aside:
            void, self._set_aside, self._compares = tuple(self._set_aside), [], False
            self._own_reason = None
            return Ruling(void=void + self._begin_trouble(void[-1], (), now).void)
        if self.state is State.PARKED and deadline < math.inf:
            self.state, self._is_last_try = State.TROUBLE, True
        is_late = not self.is_patient and max(now, self.next_start) >= deadline
        if not is_late or self.state is State.WELL:
            return Ruling()
        self.state = State.GIVEN_UP
        return Ruling(void=self._drop_suspect())

    def check(self) -> None:
        """Have the witness asked."""
        self.state, self._asks, self.next_start = State.UNSURE, Ask.WITNESS, 0

    def lacks_a_probe(self) -> Ruling:
        """No task waits that could be the probe. One in doubt will do, or the trouble is over."""
        if self.doubted:
            return Ruling(void=(self.doubted.pop(0)[1],))
        self._be_well()
        return Ruling()

    def take_held(self) -> tuple[Attempt, ...]:
        held = *(each for _, each in self.doubted), *self._set_aside
        self.doubted, self._set_aside = [], []
        return held
