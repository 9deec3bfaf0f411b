"""Cookies that hold a link's choice, as ?lang=fr sets one. They go only along that link's
redirects, or they would change all the pages that happen to be fetched later.

One that opens a gate is needed everywhere. It is known by its name, or when a page redirects
and the cookie cures that.
"""

import re
import threading
from typing import Generic, TypeVar
from urllib.parse import unquote

from spider_base.urls import target_of
from spider_base.values import Role, Task

_Cookie = TypeVar("_Cookie")
_MOST_LINKS, _MOST_FOR_A_LINK, _MOST_TRIALS = 3000, 30, 30
_TOKEN_LENGTH = 16  # A value this long is a session or a ticket, and no choice.
_LANGUAGE = re.compile("(?i)lang|locale|culture|curr")
_SWITCH = re.compile("(?i)store|country|mobile|desktop|print|dark|theme|view|mode")
_GATE = re.compile(
    "(?i)consent|(?<![a-z])age|adult|accept|agree|terms|disclaim|gate|verif|access|auth|token|key"
    "|pass|sess|sid|check|test"
)
_YES = {"1", "y", "yes", "true", "on", "ok", "accept", "accepted", "agree", "agreed", "18", "21"}


def _is_choice(name: str, value: str, url: str) -> bool:
    value, target = unquote(value).strip('"').lower(), unquote(target_of(url)).lower()
    parts = set(re.split("[/?&;=]", target)) - {""}
    if _LANGUAGE.search(name):  # The link says fr, and the cookie may say fr_FR.
        return not parts.isdisjoint([value, *re.split(r"[\W_]", value)])
    is_gate = _GATE.search(name) or (value in _YES and not _SWITCH.search(name))
    return value in parts and len(value) < _TOKEN_LENGTH and not is_gate


class Choices(Generic[_Cookie]):
    def __init__(self) -> None:
        self._by_link: dict[str, dict[str, _Cookie]] = {}
        self._first_links: dict[str, str] = {}  # By the cookie's name.
        self._in_vain: set[tuple[str, int]] = set()
        self._lock = threading.Lock()

    @property
    def any(self) -> bool:
        return bool(self._by_link)

    def hold_back(self, task: Task, name: str, value: str, cookie: _Cookie) -> bool:
        """True if it is a link's choice. A seed's is the user's, and holds for the whole crawl."""
        way = [*task.trail.split(), task.url]
        if task.role & Role.SEED or not any(_is_choice(name, value, url) for url in way):
            return False
        with self._lock:
            if len(self._by_link) >= _MOST_LINKS:
                self._by_link.clear()
                self._first_links.clear()
            held = self._by_link.setdefault(task.url, {})
            if len(held) < _MOST_FOR_A_LINK:
                held[name] = cookie
                self._first_links.setdefault(name, task.url)
        return True

    def along(self, task: Task) -> list[_Cookie]:
        with self._lock:
            return [c for url in task.trail.split() for c in self._by_link.get(url, {}).values()]

    def trial(self, task: Task, location: str) -> Task | None:
        """For a task that was sent away, perhaps to a gate: itself, as if it had followed the
        first link of each choice. Each place is tried once, until there is a new kind of choice."""
        with self._lock:
            key = location.partition("?")[0], len(self._first_links)
            has_choice = any(url in self._by_link for url in (task.url, *task.trail.split()))
            if has_choice or key in self._in_vain or len(self._in_vain) > _MOST_TRIALS:
                return None
            return task._replace(trail=" ".join(self._first_links.values()))

    def was_in_vain(self, location: str) -> None:
        self._in_vain.add((location.partition("?")[0], len(self._first_links)))
