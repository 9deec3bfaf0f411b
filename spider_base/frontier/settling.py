"""What becomes of a task after a request: it is done, it is retried, or it just waits again.

Not thread-safe: the table calls it under its lock.
"""

import time
from dataclasses import dataclass, field

from spider_base.config.settings import Config, Policy
from spider_base.frontier.health import Ruling, back_off
from spider_base.frontier.hosts import Hosts
from spider_base.frontier.offers import Offers
from spider_base.frontier.robots import Robots
from spider_base.frontier.rows import Frontier, Settlement
from spider_base.output.results import Results
from spider_base.reasons import Reason
from spider_base.values import FIRST, Attempt, Result, Task


@dataclass(eq=False)
class Settler:
    config: Config
    policy: Policy
    frontier: Frontier
    offers: Offers
    robots: Robots
    hosts: Hosts
    results: Results
    finished: list[Result] = field(default_factory=list)  # Not reported yet.

    def apply(self, ruling: Ruling) -> None:
        for attempt in ruling.stand:
            self._settle(attempt)
        for attempt in ruling.void:
            task = attempt.result.task
            delay = self.hosts.of(task).delay_for(attempt, time.monotonic())
            self._send_back(attempt, task._replace(attempt=0), delay)

    def _settle(self, attempt: Attempt) -> None:
        result, task = attempt.result, attempt.result.task
        repeats = attempt.again and task.repeats < self.policy.max_repeats
        if (attempt.for_robots and not result.reason) or attempt.is_postponed:
            self._send_back(attempt, task)
        elif attempt.retryable and task.attempt < self.config.retries:
            self._send_back(
                attempt, task._replace(attempt=task.attempt + 1), back_off(task.attempt + 1)
            )
        elif attempt.for_robots:
            self.robots.give_up(result)
            self.refuse(result)
        elif repeats and attempt.discard:
            self._send_back(attempt, task._replace(repeats=task.repeats + 1))
        else:
            again = None
            if repeats:
                again = task._replace(
                    attempt=0, round=task.round + 1, repeats=task.repeats + 1, priority=FIRST
                )
            offers = self.offers.of_links(task, attempt.links, attempt.set_cookie)
            self.frontier.settle(Settlement(task, result, again), offers)
            self.finished += [] if again else [result]

    def _send_back(self, attempt: Attempt, back: Task, delay: float = 0) -> None:
        """A task that has begun goes first, and has had its share of max_pages."""
        refund = attempt.for_robots and back.priority > FIRST
        back = back if attempt.for_robots else back._replace(priority=FIRST)
        self.frontier.settle(Settlement(attempt.result.task, None, back, delay, refund), [])

    def refuse(self, result: Result) -> None:
        """End a task without a request. What was saved of it before still leads on."""
        task, offers = result.task, []
        if result.cause is not Reason.DISALLOWED and (earlier := self.results.earlier(task.url)):
            result = result._replace(path=earlier.path, packed_links=earlier.packed_links)
            offers = self.offers.of_links(task, earlier.links)
        self.frontier.settle(Settlement(task, result, refund=task.priority > FIRST), offers)
        self.finished.append(result)
