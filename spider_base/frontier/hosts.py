"""The health of all hosts: which are held, which witnesses are due, and how trouble ends.

It belongs to one process, also in a shared crawl. Not thread-safe: the table calls it under its
lock.
"""

import math
from collections.abc import Callable, Collection, Iterable
from heapq import heappop, heappush
from itertools import islice

from spider_base.frontier.health import WITNESS, Ask, Health, Rules, Ruling, State
from spider_base.urls import host_of
from spider_base.values import Attempt, Outcome, Result, Sign, Task, Tier, Wait

LAST_CALL = 10  # Seconds that hosts which do not get max_wait may hold up the end of a run.
_MOST_SEEDS_ASKED = 3


class Hosts:
    """`wake` is told of each host that is held no longer."""

    def __init__(self, rules: Rules, wake: Callable[[str], None], seeds: Iterable[str]) -> None:
        self._rules, self._wake, self._seeds = rules, wake, seeds
        self._health: dict[str, Health] = {}
        self.held: set[str] = set()  # No task may start on these.
        self.witnesses: dict[str, Task] = {}  # Due now, by host.
        self.unsettled: dict[str, Health] = {}  # Not well, or with failures in doubt.
        self.away: dict[str, Health] = {}  # Given up on, with their tasks kept for the next run.
        self.down: dict[str, Result] = {}  # Given up on, with the result that their tasks get.
        self.was_away: Collection[str] = ()
        self.has_worked = False  # An earlier run has found the network to work.
        self._timers: list[tuple[float, str]] = []
        self._deadline = math.inf
        self._answering: set[str] = set()
        self._has_asked_seeds = False

    def of(self, task: Task) -> Health:
        host = host_of(task.url)
        if (health := self._health.get(host)) is None:
            # A page of its own that links to the task must have worked, in an earlier run.
            source = task.referrer if task.tier == Tier.INSIDE else None
            has_worked = source and host_of(source) == host and "#" not in source
            witness = Task(source) if source and has_worked else None
            health = self._health[host] = Health(self._rules, witness, host in self.was_away)
        return health

    def start(self, task: Task, now: float, *, is_witness: bool, alone: bool) -> None:
        health = self.of(task)
        health.start(WITNESS if is_witness else task.url, alone=alone)
        self._review(host_of(task.url), health, now)

    def observe(self, attempt: Attempt, now: float, *, is_witness: bool) -> Ruling:
        url = attempt.result.url
        host = host_of(url)
        health = self._health[host]
        if attempt.sign is Sign.GOOD and not attempt.for_robots:
            self._answering.add(host)
            if not is_witness:
                self._deadline = math.inf  # There is work again.
        ruling = health.observe(WITNESS if is_witness else url, attempt, now)
        self._review(host, health, now)
        return ruling

    def _review(self, host: str, health: Health, now: float) -> None:
        ask = Ask.TASK if host in self.down else health.next_request(now)
        if ask is not Ask.TASK:
            self.held.add(host)
        elif host in self.held:
            self.held.remove(host)
            self._wake(host)
        if ask is Ask.WITNESS and health.witness:
            self.witnesses[host] = health.witness
        elif self.witnesses:
            self.witnesses.pop(host, None)
        if host in self.down or host in self.away or health.is_settled:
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
                health.forget_trouble()  # It could be asked, so it has no task left.
            rulings.append(health.wind_up(now, self._deadline))
            self._review(host, health, now)
        if all(health.state is State.GIVEN_UP for health in self.unsettled.values()):
            rulings += self._decide(now)
        return rulings

    def _decide(self, now: float) -> list[Ruling]:
        """Whether the hosts that were given up on are down, or we are cut off from them."""
        lost = list(self.unsettled.items())
        is_online = bool(self._answering - self.unsettled.keys() - self.away.keys())
        needs_proof = self.has_worked and not all(self._is_kept(health) for _, health in lost)
        if needs_proof and not is_online and not self._has_asked_seeds:
            self._has_asked_seeds, self._deadline = True, math.inf
            others = (url for url in self._seeds if host_of(url) not in self.held)
            for seed in map(Task, islice(others, _MOST_SEEDS_ASKED)):
                health = self.of(seed)
                health.witness = seed
                health.check()
                self._review(host_of(seed.url), health, now)
            return []
        rulings = []
        for host, health in lost:
            doubted, health.doubted = tuple(each for _, each in health.doubted), []
            if self._is_kept(health) or (self.has_worked and not is_online) or not health.cause:
                self.away[host] = health
                rulings.append(Ruling(void=doubted))
            else:
                result = health.cause.result
                had_worked = health.witness and not health.was_away
                self.down[host] = (
                    result._replace(outcome=Outcome.UNVERIFIED) if had_worked else result
                )
                rulings.append(Ruling(doubted))
            self._review(host, health, now)
        return rulings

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
