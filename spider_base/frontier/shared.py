"""The frontier that several processes share. Redis does the work, in shared.lua.

A task in flight is leased. Live workers renew their leases, a dead one's tasks return, and an
answer that comes after its lease has ended changes nothing.
"""

import hashlib
import itertools
import json
import math
import os
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from spider_base.errors import ConfigError, CrawlError, missing_driver
from spider_base.frontier.rows import Limits, Opening, Release
from spider_base.output.state import CrawlState
from spider_base.urls import host_of, without_password
from spider_base.values import Assignment, Links, Mode, Outcome, Progress, Result, Task

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError as error:
    raise missing_driver(error, "redis") from None

LEASE = 15.0
PATIENCE = 20.0  # Seconds that Redis may be away.
_POLL = 0.05  # Other workers add tasks without telling this one.


def _task(values: list[Any]) -> Task:
    task = Task(*values)  # Lua has no None in its arrays.
    return task._replace(referrer=task.referrer or None, refusal=task.refusal or None)


def _plain(task: Task) -> list[Any]:
    return ["" if value is None else value for value in task]


def _pack(result: Result) -> bytes:
    return json.dumps(result[1:-1]).encode() + b"\n" + result.packed_links


def _unpack(task: Task, packed: bytes) -> Result:
    head, _, links = packed.partition(b"\n")
    outcome, *rest = json.loads(head)
    return Result._make([task, Outcome(outcome), *rest, links])


def client_for(url: str) -> redis.Redis:
    """It has not connected yet, but its URL has been checked."""
    try:
        client = redis.Redis.from_url(
            url, socket_timeout=5, socket_connect_timeout=5, retry=Retry(NoBackoff(), 0)
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)
    except (ValueError, TypeError, redis.RedisError):
        cause = "its port or an option is wrong (ssl_ options need rediss://)"
        raise ConfigError(f"url_table: {without_password(url)}: {cause}") from None
    return client


class RedisFrontier:
    def __init__(
        self, url: str, state: CrawlState, flush_stores: Callable[[], None], limits: Limits
    ) -> None:
        self.moves: list[tuple[str, str]] = []
        self.losses = 0
        self._name, self._state, self._flush_stores = without_password(url), state, flush_stores
        self._redis = client_for(url)
        self._script = self._redis.register_script(
            Path(__file__).with_name("shared.lua").read_text()
        )
        self._rules: dict[str, Any] = {
            "interval": math.ceil(limits.interval * 1000),
            "intervals": dict.fromkeys(limits.unpaced, 0),
            "host_threads": limits.host_threads,
            "span": LEASE * 1000,
        } | ({"budget": limits.pages} if limits.pages < math.inf else {})
        self._worker, self._prefix, self._epoch = os.urandom(8).hex(), "", ""
        self._leases: dict[str, str] = {}
        self._numbers = itertools.count()
        self._stale, self._due_in = 0, 0.0
        self._progress = Progress(0, 0, 0)
        self._closed = threading.Event()
        self._failure: CrawlError | None = None

    def _send(self, operation: str, arguments: dict[str, Any], packed: bytes = b"") -> Any:
        message = json.dumps([operation, self._worker, self._epoch, arguments])
        return self._script([self._prefix], [message, packed])

    def _call(self, operation: str, packed: bytes = b"", **arguments: Any) -> Any:
        """One step, tried until Redis is back. A repeat at worst leaves a task to its lease."""
        give_up = time.monotonic() + (PATIENCE if self._epoch else 0)
        while not self._failure:
            try:
                reply = self._send(operation, arguments, packed)
                if reply is None:
                    self._failure = CrawlError(f"Redis at {self._name} has lost this crawl")
                    break
                answer, self._stale, moves, counts = reply
                if moves > len(self.moves):
                    more: Any = self._redis.lrange(self._prefix + "moves", len(self.moves), -1)
                    self.moves += [tuple(json.loads(move)) for move in more]
                self._progress = Progress(*(int(count or 0) for count in counts))
                return answer
            except redis.RedisError as error:
                away = isinstance(error, redis.ConnectionError | redis.TimeoutError)
                if not away or time.monotonic() >= give_up:
                    self._failure = CrawlError(f"cannot use Redis at {self._name}: {error}")
                    break
                self.losses += 1  # A restart may have taken it back a little.
                time.sleep(0.2)
        raise self._failure

    def open(self, digest: str, run_time: str, *, resume: bool) -> Opening:
        self._prefix = f"mini_spider:{{{hashlib.sha256(digest.encode()).hexdigest()[:20]}}}:"
        mode, *rest = self._call(
            "open", fresh=not resume, run_time=run_time, span=LEASE * 1000, leases={}
        )
        if mode == b"busy":
            raise CrawlError(
                f"--fresh is refused while workers are active on this crawl ({rest[0]})"
            )
        if mode == b"format":
            raise CrawlError("Redis holds this crawl in a newer format; upgrade, or use --fresh")
        self._epoch = rest[0].decode()
        threading.Thread(target=self._renew, daemon=True).start()
        return Opening(Mode(mode.decode()), rest[1].decode(), needs_seeds=not rest[2])

    def _renew(self) -> None:
        while not self._closed.wait(LEASE / 5):
            with suppress(redis.RedisError):  # The crawl's own calls report an outage.
                self._send("renew", {"leases": dict(self._leases), "span": LEASE * 1000})

    def seeded(self) -> None:
        self._call("seeded")

    def claim(self, held: Collection[str]) -> Assignment | None:
        lease = f"{self._worker}-{next(self._numbers)}"
        wait, *found = self._call("claim", held=list(held), lease=lease, **self._rules)
        self._due_in = (
            math.inf if wait < 0 else min(wait / 1000 or _POLL, _POLL) if not found else 0
        )
        if not found:
            return None
        task = _task(json.loads(found[0]))
        if task.url in self._leases:  # Its lease ran out while it is still in flight here.
            self._leases[task.url] = lease
            return None
        self._leases[task.url] = lease
        return Assignment(task, _unpack(task, found[1]) if found[1] else None)

    def update(self, offers: list[Task], release: Release | None = None) -> None:
        arguments: dict[str, Any] = {"offers": [(host_of(o.url), _plain(o)) for o in offers]}
        result = release and release.result
        if release:
            turn = {
                "task": _plain(release.task),
                "lease": self._leases[release.task.url],
                "back": release.back and _plain(release.back),
                "delay": math.ceil(release.delay * 1000),
                "pause": math.ceil(release.pause * 1000),
                "interval": release.interval and math.ceil(release.interval * 1000),
                "asked": release.asked,
                "refund": release.refund,
                "failed": bool(result and result.outcome is Outcome.BROKEN),
            }
            arguments["release"] = {
                name: value for name, value in turn.items() if value is not None
            }
        if result and result.change:
            self._flush_stores()
        if not self._call("update", _pack(result) if result else b"", **arguments):
            self.losses += 1
        if release:
            del self._leases[release.task.url]

    def stale(self) -> tuple[Task, Links] | None:
        if not self._stale or not (found := self._call("stale")):
            return None
        task = _task(json.loads(found[0]))
        return task, _unpack(task, found[1]).links if found[1] else Links({}, {})

    def refreshed(self, task: Task) -> None:
        self._call("refreshed", task=_plain(task))

    def add_move(self, target: str, source: str) -> None:
        self._call("move", move=json.dumps([target, source]))

    def due_in(self) -> float:
        return self._due_in

    def progress(self) -> Progress:
        return self._progress

    def wants_commit(self) -> bool:
        return False

    def commit(self) -> None:
        """Every step is in Redis already."""

    def collect(self) -> None:
        cursor = None
        while cursor != "0":
            raw_cursor, *found = self._call("scan", cursor=cursor or "0")
            rows, results = [], []
            for entry, packed in zip(found[::2], found[1::2], strict=True):
                number, done, values = json.loads(entry)
                rows.append((number, done, task := _task(values)))
                results += [(number, _unpack(task, packed))] if packed else []
            self._state.write(rows, results, {})
            cursor = raw_cursor.decode()

    def close(self) -> None:
        self._closed.set()
        with suppress(redis.RedisError):
            self._send("leave", {"leases": self._leases})
        self._redis.close()
