"""The frontier that several processes share. Redis does the work, in shared.lua.

A claimed task is leased. Live workers renew their leases, a dead one's tasks return, and an
answer that comes after its lease has ended changes nothing. Steps wait in a list and go along
with the next claim, so a page costs one round trip.
"""

import hashlib
import itertools
import json
import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from spider_base.errors import ConfigError, CrawlError, missing_driver
from spider_base.frontier.rows import BATCH, Limits, Opening, Settlement
from spider_base.output.state import CrawlState
from spider_base.urls import host_of, without_password
from spider_base.values import (
    NO_LINKS,
    Assignment,
    Links,
    Mode,
    Outcome,
    Progress,
    Result,
    Task,
    Tier,
)

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError as error:
    raise missing_driver(error, "redis") from None

LEASE = 15.0
PATIENCE = 20.0  # Seconds that Redis may be away.
_POLL = 0.05  # Other workers add tasks without telling this one.
Step = dict[str, Any]


def _named(value: Task | Result, leave_out: Collection[str] = ()) -> dict[str, Any]:
    """Lua has no null, so a field that is None is left out."""
    fields = zip(value._fields, value, strict=True)
    return {name: each for name, each in fields if each is not None and name not in leave_out}


def _with_hosts(offers: list[Task]) -> list[tuple[str, dict[str, Any]]]:
    return [(host_of(offer.url), _named(offer)) for offer in offers]


def _pack(result: Result) -> bytes:
    return (
        json.dumps(_named(result, ("task", "packed_links"))).encode() + b"\n" + result.packed_links
    )


def _unpack(task: Task, packed: bytes) -> Result:
    head, _, links = packed.partition(b"\n")
    fields = json.loads(head)
    if isinstance(fields, list):  # Format 1 kept them by position.
        fields = dict(zip(Result._fields[1:], fields, strict=False))
    return Result(task, **fields | {"outcome": Outcome(fields["outcome"]), "packed_links": links})


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)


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
        self,
        url: str,
        state: CrawlState,
        lock: threading.Lock,
        flush_stores: Callable[[], None] | None,
        limits: Limits,
    ) -> None:
        self.seed_moves: list[tuple[str, str]] = []
        self.resets = 0
        self._name, self._state = without_password(url), state
        self._lock, self._flush_stores = lock, flush_stores
        self._redis = client_for(url)
        self._script = self._redis.register_script(Path(__file__).with_suffix(".lua").read_text())
        self._given: dict[str, Any] = {
            "worker": os.urandom(8).hex(),
            "epoch": "",
            "span": _milliseconds(LEASE),
            "interval": _milliseconds(limits.interval),
            "intervals": dict.fromkeys(limits.unpaced, 0),
            "host_threads": limits.host_threads,
        } | ({"budget": limits.pages} if limits.pages < math.inf else {})
        self._prefix, self._numbers = "", itertools.count()
        self._leases: dict[str, str] = {}
        self._steps: list[Step] = []  # Not sent yet.
        self._unflushed: list[Settlement] = []  # Their pages are not durable in the stores yet.
        self._improved, self._next_claim = 0, 0.0
        self._is_over = self._is_idle = False
        self._progress = Progress(0, 0, 0)
        self._committing, self._closed = threading.Lock(), threading.Event()
        self._failure: CrawlError | None = None

    def _send(self, *steps: Step, is_repeat: bool = False) -> Any:
        packed: list[bytes] = []
        plain = []
        for step in steps:
            if "result" in step:
                packed.append(step["result"])
                step = step | {"result": len(packed) + 1}
            plain.append(step)
        return self._script(
            [self._prefix],
            [json.dumps(self._given | {"steps": plain, "is_repeat": is_repeat}), *packed],
        )

    def _call(self, *last: Step) -> Any:
        """Send the steps, until Redis is back. Each is safe to repeat."""
        steps, self._steps = [*self._steps, *last], []
        give_up = time.monotonic() + (PATIENCE if self._given["epoch"] else 0)
        is_repeat = False
        while not self._failure:
            try:
                if (reply := self._send(*steps, is_repeat=is_repeat)) is None:
                    self._failure = self._lost()
                    break
                answer, expired, self._improved, moves, counts = reply
                if moves > len(self.seed_moves):
                    more: Any = self._redis.lrange(self._prefix + "moves", len(self.seed_moves), -1)
                    self.seed_moves += [tuple(json.loads(move)) for move in more]
                self._progress = Progress._make([*(int(count or 0) for count in counts), (), ""])
                self.resets += expired
                return answer
            except redis.RedisError as error:
                if isinstance(error, redis.ResponseError) and "user_script" in str(error):
                    self._failure = self._lost()  # The script has missed a record.
                    break
                away = isinstance(error, redis.ConnectionError | redis.TimeoutError)
                if not away or time.monotonic() >= give_up:
                    self._failure = CrawlError(f"cannot use Redis at {self._name}: {error}")
                    break
                self.resets += 1  # A restart may have taken it back a little.
                is_repeat = True
                time.sleep(0.2)
        raise self._failure

    def _lost(self) -> CrawlError:
        return CrawlError(
            f"Redis at {self._name} has lost this crawl, or a part of it. Turn on its persistence, "
            "set its maxmemory-policy to noeviction, and run again with --fresh."
        )

    def _add(self, name: str, **fields: Any) -> None:
        self._steps.append({"name": name} | {k: v for k, v in fields.items() if v is not None})
        self.wake("")

    def _lease(self, task: Task) -> dict[str, Any]:
        return {"url": task.url, "lease": self._leases[task.url]}

    def open(self, digest: str, run_time: str, seeds: Iterable[str], *, resume: bool) -> Opening:
        self._prefix = f"mini_spider:{{{hashlib.sha256(digest.encode()).hexdigest()[:20]}}}:"
        mode, *rest = self._call({"name": "open", "fresh": not resume, "run_time": run_time})
        if mode == b"busy":
            what = "this crawl cannot be upgraded" if resume else "--fresh is refused"
            raise CrawlError(f"{what} while workers are active on it ({rest[0]})")
        if mode == b"newer":
            raise CrawlError("Redis holds this crawl in a newer format; upgrade, or use --fresh")
        self._given["epoch"] = rest[0].decode()
        threading.Thread(target=self._keep_alive, daemon=True).start()
        return Opening(
            Mode(mode.decode()), rest[1].decode(), not rest[2], json.loads(rest[3] or "[]")
        )

    def _keep_alive(self) -> None:
        while not self._closed.wait(LEASE / 5):
            self._renew(LEASE)

    def _renew(self, span: float) -> None:
        with suppress(redis.RedisError):  # The crawl's own calls report an outage.
            self._send({"name": "renew", "leases": dict(self._leases), "span": _milliseconds(span)})

    def seeded(self) -> None:
        self._call({"name": "seeded"})

    def claim(self, held: Collection[str]) -> Assignment | None:
        if time.monotonic() < self._next_claim:
            return None
        lease = f"{self._given['worker']}-{next(self._numbers)}"
        wait, self._is_idle, *found = self._call(
            {"name": "claim", "held": list(held), "lease": lease}
        )
        self._is_over = wait < 0
        self._next_claim = time.monotonic() + min(max(wait, 0) / 1000, _POLL)
        if not found:
            return None
        task = Task(**json.loads(found[0]))
        is_here = task.url in self._leases  # Its lease ran out while this worker still had it.
        self._leases[task.url] = lease
        return None if is_here else Assignment(task, _unpack(task, found[1]) if found[1] else None)

    def wake(self, host: str) -> None:
        self._next_claim, self._is_over, self._is_idle = 0, False, False

    def is_idle(self) -> bool:
        return bool(self._is_idle) and not self._unflushed

    def free_host(self, task: Task, pause: float | None, interval: float | None = None) -> None:
        pause, interval = (each and _milliseconds(each) for each in (pause, interval))
        self._add("free_host", **self._lease(task), pause=pause, interval=interval)

    def settle(self, settlement: Settlement, offers: list[Task]) -> None:
        if self._flush_stores and settlement.result and settlement.result.change:
            self._add("offer", **self._lease(settlement.task), offers=_with_hosts(offers))
            self._unflushed.append(settlement)
        else:
            self._settle(settlement, offers)

    def _settle(self, settlement: Settlement, offers: list[Task]) -> None:
        task, result, back, delay, refund = settlement
        self._add(
            "settle",
            **self._lease(task),
            claimed=_named(task, ("url", "referrer", "trail")),
            result=result and _pack(result),
            failed=result and result.is_broken_link,
            back=back and _named(back),
            delay=_milliseconds(delay),
            refund=refund,
            offers=_with_hosts(offers),
        )
        del self._leases[task.url]

    def offer(self, offers: list[Task]) -> None:
        if offers:
            self._add("offer", offers=_with_hosts(offers))

    def improved(self) -> tuple[Task, Links] | None:
        if not self._improved or not (found := self._call({"name": "improved"})):
            return None
        task = Task(**json.loads(found[0]))
        return task, _unpack(task, found[1]).links if found[1] else NO_LINKS

    def reoffered(self, task: Task) -> None:
        self._add("reoffered", task=_named(task))

    def add_seed_move(self, target: str, source: str) -> None:
        self._call({"name": "move", "move": json.dumps([target, source])})

    def due_in(self) -> float:
        return math.inf if self._is_over else max(0, self._next_claim - time.monotonic())

    def progress(self) -> Progress:
        return self._progress

    def wants_commit(self) -> bool:
        """A worker with nothing in flight does not keep the others waiting for its batch."""
        count = len(self._unflushed)
        return count >= max(1, min(BATCH, len(self._leases))) and not self._committing.locked()

    def commit(self) -> None:
        with self._committing:
            with self._lock:
                batch, self._unflushed = self._unflushed, []
            if batch and self._flush_stores:
                self._flush_stores()
            with self._lock:
                for settlement in batch:
                    self._settle(settlement, [])
                if self._steps:
                    self._call()

    def note_away(self, hosts: list[str]) -> None:
        self._call({"name": "away", "hosts": json.dumps(hosts)})

    def collect(self) -> None:
        self.commit()
        cursor, seen, expected = None, 0, self._call({"name": "size"})
        while cursor != "0":
            raw_cursor, *found = self._call({"name": "scan", "cursor": cursor or "0"})
            rows, results = [], []
            for entry, packed in zip(found[::2], found[1::2], strict=True):
                number, done, fields = json.loads(entry)
                rows.append((number, done, task := Task(**fields)))
                if done and task.tier != Tier.SKIPPED and not packed:
                    raise self._lost()
                results += [(number, _unpack(task, packed))] if packed else []
            self._state.write(rows, results, {})
            cursor, seen = raw_cursor.decode(), seen + len(rows)
        if seen < expected:
            raise self._lost()

    def close(self) -> None:
        self._closed.set()
        self._renew(0)
        self._redis.close()
