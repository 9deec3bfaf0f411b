"""The health of all hosts: which are held, which witnesses are due, and how trouble ends.

It belongs to one process, also in a shared crawl. Not thread-safe: the table calls it under its
lock.
"""

import math
from collections.abc import Callable, Iterable
from heapq import heappop, heappush
from itertools import islice

from spider_base.frontier.health import WITNESS, Ask, Health, Rules, Ruling, State
from spider_base.reasons import Reason
from spider_base.urls import host_of, origin_of
from spider_base.values import Attempt, Outcome, Result, Role, Sign, Task, Tier, Wait

LAST_CALL = 10  # Seconds that hosts which do not get max_wait may hold up the end of a run.
_MOST_SEEDS_ASKED = 3
_MOST_REMEMBERED = 1000


class Hosts:
    """`wake` is told of each host that is held no longer.

    A URL `is_elsewhere` if it shares only its host's name with a folder or a server that stands
    for the site. What it answers says nothing of those.
    """

    def __init__(
        self,
        rules: Rules,
        wake: Callable[[str], None],
        seeds: Callable[[], Iterable[str]],
        was_saved: Callable[[str], object],
        is_elsewhere: Callable[[str], bool],
    ) -> None:
        self._is_elsewhere = is_elsewhere
        self._rules, self._wake, self._seeds, self._was_saved = rules, wake, seeds, was_saved
        self._health: dict[str, Health] = {}
        self.held: set[str] = set()  # No task may start on these.
        self.witnesses: dict[str, Task] = {}  # Due now, by host.
        self.unsettled: dict[str, Health] = {}  # Not well, or with failures in doubt.
        self.away: dict[str, Health] = {}  # Given up on, with their tasks kept for the next run.
        self.down: dict[str, Result] = {}  # Origins given up on, and what their tasks get.
        self._last_run: set[str] = set()
        self._has_worked = False
        self._timers: list[tuple[float, str]] = []
        self._deadline = math.inf
        self._answering: set[str] = set()
        self._serving: set[str] = set()  # In scope, and they have given a page.
        self._has_asked_seeds = False

    def recall(self, last_run: Iterable[str], *, has_worked: bool) -> None:
        """Take in the last run's `to_remember`, and whether any run has reached the network."""
        self._last_run, self._has_worked = set(last_run), has_worked
        self._rules = self._rules._replace(always_refused=self._last_run)

    def to_remember(self) -> list[str]:
        """The sites that are away, and the URLs that are refused for good."""
        refused = (url for health in self._health.values() for url in health.own_refusals)
        before = sorted(self._last_run - self._serving)
        return list(islice(dict.fromkeys([*self.away, *refused, *before]), _MOST_REMEMBERED))

    def of(self, task: Task) -> Health:
        host = host_of(task.url)
        if (health := self._health.get(host)) is None:
            health = Health(self._rules, self._earlier_witness(task), host in self._last_run)
            self._health[host] = health
        return health

    def _earlier_witness(self, task: Task) -> Task | None:
        """A URL of the task's site that has worked in an earlier run."""
        source = task.referrer
        if task.tier != Tier.INSIDE:
            return None
        if source and host_of(source) == host_of(task.url) and "#" not in source:
            return Task(source)
        return Task(task.url) if task.role & Role.SEED and self._was_saved(task.url) else None

    def is_waiting_for(self, task: Task, *, is_witness: bool) -> bool:
        name = WITNESS if is_witness else task.url
        return self._is_elsewhere(task.url) or self.of(task).is_waiting_for(name)

    def start(self, task: Task, now: float, *, is_witness: bool, alone: bool) -> None:
        if self._is_elsewhere(task.url):
            return
        health = self.of(task)
        health.start(WITNESS if is_witness else task.url, alone=alone)
        self._review(host_of(task.url), health, now)

    def observe(self, attempt: Attempt, now: float, *, is_witness: bool) -> Ruling:
        url = attempt.result.url
        if self._is_elsewhere(url):
            return Ruling(stand=(attempt,))
        host = host_of(url)
        health = self._health[host]
        if attempt.sign is Sign.GOOD and not attempt.for_robots:
            self._answering.add(host)
            if attempt.can_witness and attempt.result.in_scope:
                self._serving.add(host)
            if not is_witness:
                self._deadline = math.inf  # There is work again.
        ruling = health.observe(WITNESS if is_witness else url, attempt, now)
        self._review(host, health, now)
        return ruling

    def _review(self, host: str, health: Health, now: float) -> None:
        ask = health.next_request(now)
        if ask is not Ask.TASK:
            self.held.add(host)
        elif host in self.held:
            self.held.remove(host)
            self._wake(host)
        if ask is Ask.WITNESS and health.witness:
            self.witnesses[host] = health.witness
        elif self.witnesses:
            self.witnesses.pop(host, None)
        if host in self.away or health.is_settled:
            self.unsettled.pop(host, None)
        else:
            self.unsettled[host] = health
            if now < health.next_start:
                heappush(self._timers, (health.next_start, host))

    def tick(self, now: float) -> None:
        while self._timers and self._timers[0][0] <= now:
            host = heappop(self._timers)[1]
            self._review(host, self._health[host], now)

    def due_in(self, now: float) -> float:
        return self._timers[0][0] - now if self._timers else math.inf

    def wind_up(self, now: float) -> list[Ruling]:
        """Nothing runs but probes, and nothing else waits."""
        troubled = (h for h in self.unsettled.values() if h.state in (State.TROUBLE, State.UNSURE))
        is_waiting = any(health.is_patient for health in troubled)
        self._deadline = math.inf if is_waiting else min(self._deadline, now + LAST_CALL)
        rulings = []
        for host, health in list(self.unsettled.items()):
            if health.state is State.TROUBLE and host not in self.held:
                rulings.append(health.lacks_a_probe())  # It could be asked, and has not been.
            rulings.append(health.wind_up(now, self._deadline))
            self._review(host, health, now)
        if all(health.state is State.GIVEN_UP for health in self.unsettled.values()):
            rulings += self._decide(now)
        return rulings

    def _decide(self, now: float) -> list[Ruling]:
        """Whether the hosts that were given up on are down, or we are cut off from them."""
        lost = list(self.unsettled.items())
        lacks_proof = any(not self._is_kept(each) and not self._has_proof(each) for _, each in lost)
        if lacks_proof and not self._has_asked_seeds:
            self._has_asked_seeds, self._deadline = True, math.inf
            others = (url for url in self._seeds() if host_of(url) not in self.held)
            for seed in map(Task, islice(others, _MOST_SEEDS_ASKED)):
                health = self.of(seed)
                health.witness = seed
                health.check()
                self._review(host_of(seed.url), health, now)
            return []
        rulings = []
        for host, health in lost:
            if self._is_kept(health) or not self._has_proof(health) or not health.cause:
                self.away[host] = health
                rulings.append(Ruling(void=health.take_held()))
            else:
                self.down[origin_of(health.cause.result.url)] = _verdict(health, health.cause)
                rulings.append(
                    Ruling(tuple(e._replace(retryable=False) for e in health.take_held()))
                )
                health = self._health[host] = Health(self._rules)  # Its other ports may be well.
            self._review(host, health, now)
        return rulings

    def _has_proof(self, health: Health) -> bool:
        """That the fault is not on our side. A site is dropped only while another one serves."""
        others = self._serving if self._is_site(health) else self._answering
        is_online = any(host not in self.unsettled and host not in self.away for host in others)
        return is_online or not self._has_worked

    def _is_site(self, health: Health) -> bool:
        return bool(health.witness and health.witness.tier == Tier.INSIDE)

    def _is_kept(self, health: Health) -> bool:
        """Whether its tasks wait for the next run, however the other hosts are."""
        return health.is_patient or (self._is_site(health) and not health.was_away)

    def waits(self, now: float) -> tuple[Wait, ...]:
        """The sites that are in trouble, or were given up on with their tasks kept."""
        troubled = (
            (host, health)
            for host, health in self.unsettled.items()
            if health.state in (State.TROUBLE, State.GIVEN_UP) and self._is_site(health)
        )
        return tuple(
            Wait(host, cause.result.reason or "", now - health.since, cause.retry_after)
            for host, health in islice([*self.away.items(), *troubled], 100)
            if (cause := health.cause)
        )


def _verdict(health: Health, cause: Attempt) -> Result:
    """For the URLs that were not asked for. They are broken only if the host cannot be reached."""
    is_dead = cause.for_robots or cause.result.cause in (Reason.NO_CONNECTION, Reason.NO_SUCH_HOST)
    if health.was_away or (is_dead and not health.witness):
        return cause.result
    return cause.result._replace(outcome=Outcome.UNVERIFIED)
