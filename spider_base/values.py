"""The values that travel between the table, the crawl threads and plug-ins.

Those made for every URL are named tuples, and their flags plain integers: a frozen
dataclass or an `IntFlag` costs several times as much.
"""

import dataclasses
import json
import sys
from collections.abc import Iterator, Mapping
from enum import Enum, StrEnum, auto
from itertools import compress, count
from typing import Any, Final, NamedTuple, Self

from spider_base.reasons import NO_RESPONSE, RETRYABLE, Reason, cause_of

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

# Thread-safe, as long as each call ends its frame.
_packer = zstd.ZstdCompressor(
    options={
        zstd.CompressionParameter.compression_level: -1,
        zstd.CompressionParameter.checksum_flag: 1,
    }
)


class Outcome(StrEnum):
    OK = "ok"
    REDIRECT = "redirect"
    BROKEN = "broken"
    UNVERIFIED = "unverified"
    SKIPPED = "skipped"


class Kind(StrEnum):
    """How a page refers to a URL."""

    PAGE = "page"
    ASSET = "asset"
    IMAGE = "image"
    SCRIPT = "script"
    STYLE = "style"
    EMBED = "embed"  # A frame, or another asset that holds links itself.
    GUESS = "guess"  # An asset that a script may load. If it is missing, that is no fault.
    REDIRECT = "redirect"
    LISTED = "listed"  # A page named by a sitemap.
    SITEMAP = "sitemap"
    NOFOLLOW = "nofollow"
    FEED = "feed"
    MACHINE = "machine"  # Not meant for a reader: a shortlink, oEmbed, an API.
    VIEW = "view"  # The page that holds the link, sorted, filtered or the like.
    DROPPED = "dropped"  # An on_link hook returned None.


class Change(StrEnum):
    """A saved URL, beside the last crawl that saved it."""

    NEW = "new"
    CHANGED = "changed"
    TOUCHED = "touched"  # Its markup has changed, but not the text that a reader sees.
    UNCHANGED = "unchanged"
    GONE = "gone"
    MOVED = "moved"  # It now redirects for good.


DEPARTURES: Final = Change.GONE, Change.MOVED


class Mode(StrEnum):
    """How a run begins. The last two are for a shared crawl."""

    START = "start"
    RESUME = "resume"
    REFRESH = "refresh"
    JOIN = "join"
    FINISHED = "finished"


class Sign(Enum):
    """What an attempt says of its host."""

    GOOD = auto()  # It answers, if only with a 404.
    FAILURE = auto()  # No answer, a 403 or a 5xx, which may be the fault of the URL alone.
    REFUSAL = auto()  # It turns us down: a 429, a Retry-After, a challenge or a notice.
    NONE = auto()  # It was not asked.


class Role:
    """Bits for all the ways in which a URL was reached. A redirect hands them on."""

    PAGE: Final = 1
    ASSET: Final = 2
    SEED: Final = 4
    SITEMAP: Final = 8
    GUESS: Final = 16  # Nothing links to it, so its absence is no fault.
    COOKIE: Final = 32  # A redirect on the way set a cookie.
    # What an asset is loaded as.
    IMAGE: Final = 64
    SCRIPT: Final = 128
    STYLE: Final = 256
    DATA: Final = 512  # By a script.
    FRAME: Final = 1024
    ANY_ASSET: Final = ASSET | DATA


ASSET_ROLES: Final[Mapping[str, int]] = {
    Kind.ASSET: Role.ASSET,
    Kind.EMBED: Role.ASSET | Role.FRAME,
    Kind.IMAGE: Role.ASSET | Role.IMAGE,
    Kind.SCRIPT: Role.ASSET | Role.SCRIPT,
    Kind.STYLE: Role.ASSET | Role.STYLE,
    Kind.GUESS: Role.GUESS | Role.DATA,
}


class Tier:
    """How much is wanted of a URL. One that moves to a lower tier is asked for again."""

    INSIDE: Final = 0
    OUTSIDE: Final = 1  # An asset beyond the scope.
    STATUS: Final = 2  # A link beyond the scope: only its status is wanted.
    SKIPPED: Final = 3


# The priority of tasks that complete a page already begun: assets, redirects and retries.
# They go ahead of every page, and do not count towards max_pages.
FIRST: Final = -1e9


MAX_HOPS: Final = 20  # Redirects, and assets within assets, in a row.


class Task(NamedTuple):
    """A URL, and the best way to it known so far."""

    url: str
    tier: int = Tier.INSIDE
    depth: int = 0
    hops: int = 0  # Redirects and nested assets since the last page link.
    role: int = Role.PAGE
    priority: float = 0  # The lowest goes first.
    referrer: str | None = None
    refusal: str | None = None  # Why the tier is SKIPPED.
    trail: str = ""  # The redirects that led here, joined by spaces.
    payload: str | None = None  # Packed.
    attempt: int = 0
    round: int = 0  # How often a hook has asked for this URL again, and kept the answer it had.
    repeats: int = 0  # How often a hook has asked for it again in all.
    revisit: bool = False  # In an offer: ask for the URL once more, though it may be done.

    @staticmethod
    def revisit_of(url: str) -> "Task":
        """An offer that has a known URL asked for again, and changes nothing else about it."""
        return Task(url, Tier.STATUS, depth=10**9, role=0, priority=FIRST, revisit=True)

    def wants_more_than(self, other: "Task") -> bool:
        """Whether the URL has to be asked for again, if it was asked for as the other."""
        is_now_page = self.role & Role.PAGE and other.role & (Role.PAGE | Role.DATA) == Role.DATA
        return self.tier < other.tier or bool(is_now_page or (self.payload and not other.payload))

    def improves_on(self, other: "Task") -> bool:
        """Whether its links would get further than the other's did."""
        nearer = (self.depth, self.hops) < (other.depth, other.hops)
        return nearer or self.tier < other.tier or self.role != other.role

    def merged(self, offer: "Task") -> "Task":
        """The shortest way that is allowed, with the best tier and priority, and all the roles."""
        if (self.tier == Tier.SKIPPED) != (offer.tier == Tier.SKIPPED):
            return offer if self.tier == Tier.SKIPPED else self
        way = offer if (offer.depth, offer.hops) < (self.depth, self.hops) else self
        if self.tier == Tier.SKIPPED:
            return way
        return self._replace(
            tier=min(self.tier, offer.tier),
            depth=way.depth,
            hops=way.hops,
            role=self.role | offer.role,
            priority=min(self.priority, offer.priority),
            referrer=way.referrer,
            trail=(offer if offer.revisit else way).trail,
            payload=self.payload or offer.payload,
        )


@dataclasses.dataclass(frozen=True, slots=True)
class Link:
    """A link as `on_link` hooks see it. Among one host's pages, a higher `score` goes first."""

    url: str
    text: str = ""
    kind: Kind = Kind.PAGE
    score: float = 0
    payload: str | None = None  # Packed. See `Page.follow`.

    @property
    def is_asset(self) -> bool:
        return self.kind in ASSET_ROLES

    def replace(self, **changes: Any) -> Self:
        link = dataclasses.replace(self, **changes)
        if not isinstance(link.score, int | float) or not abs(link.score) < 1e8:
            raise TypeError(f"a score is a number below 100,000,000, not {link.score!r}")
        return link


SCANNER: Final = 2  # Rises when the same body begins to give other links.


class Links(NamedTuple):
    """A page's links, in the order of the page."""

    found: dict[str, dict[str, str]]  # kind -> URL -> link text
    scores: dict[str, float]
    edited: bool = False  # Plug-ins changed them, so the same body may give others next time.
    scanner: int = SCANNER
    payloads: dict[str, str] = {}  # noqa: RUF012 (It is never changed.)
    packed: bytes = b""  # What `pack` gives, if the scan has done that already.

    @property
    def are_reusable(self) -> bool:
        """Whether a new scan of the same body would surely give the same."""
        return bool(self.found) and not self.edited and self.scanner == SCANNER

    def pack(self) -> bytes:
        """Zstandard over NUL-separated parts: JSON for the rest, then kind, URLs, texts, kind...

        URLs and texts are joined by line feeds, which neither can hold. All JSON takes 7x as long.
        """
        if self.packed or not self.found:
            return self.packed
        parts = [json.dumps(self[1:-1]) if self[1:-1] != _USUAL else _PACKED_USUAL]
        for kind, texts in self.found.items():
            parts += kind, "\n".join(texts), "\n".join(texts.values())
        return _packer.compress("\0".join(parts).encode(errors="replace"), _packer.FLUSH_FRAME)

    @staticmethod
    def unpack(packed: bytes) -> "Links":
        rest, *parts = _parts(packed)
        found = {
            kind: dict(zip(urls.split("\n"), texts.split("\n"), strict=True))
            for kind, urls, texts in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
        }
        scores, edited, *more = json.loads(rest or "[{}, false]")  # Format 1 leaves some out.
        return Links(found, scores, edited, *more or [1])

    @staticmethod
    def search(packed: bytes, wanted: Mapping[str, object]) -> Iterator[tuple[str, str, str]]:
        """The kind, URL and text of the wanted links. It takes half as long as `unpack`."""
        _, *parts = _parts(packed)
        for kind, joined, texts in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            urls = joined.split("\n")
            if places := list(compress(count(), map(wanted.__contains__, urls))):
                lines = texts.split("\n", places[-1] + 1)
                for place in places:
                    yield kind, urls[place], lines[place]

    def union(self, other: "Links") -> "Links":
        kinds = self.found | other.found
        found = {kind: self.found.get(kind, {}) | other.found.get(kind, {}) for kind in kinds}
        scores, payloads = self.scores | other.scores, other.payloads | self.payloads
        return Links(found, scores, self.edited or other.edited, payloads=payloads)


def _parts(packed: bytes) -> list[str]:
    return zstd.ZstdDecompressor().decompress(packed).decode().split("\0") if packed else [""]


NO_LINKS: Final = Links({}, {})
_USUAL = NO_LINKS[1:-1]
_PACKED_USUAL = json.dumps(_USUAL)
DRAWN: Final = "drawn"  # A note. See `Result.drawn`.
RENAMED: Final = "_renamed"  # A note: each link that `on_link` hooks changed -> its new URL.


class Result(NamedTuple):
    """What became of a task. `packed_notes` and `packed_links` are as they are stored."""

    task: Task
    outcome: Outcome
    reason: str | None = None
    status: int | None = None
    content_type: str | None = None
    size: int | None = None
    sha256: str | None = None
    elapsed: float | None = None
    path: str | None = None
    change: str | None = None
    location: str | None = None
    etag: str | None = None
    modified: str | None = None
    packed_notes: str | None = None
    packed_links: bytes = b""

    @property
    def url(self) -> str:
        return self.task.url

    @property
    def depth(self) -> int:
        return self.task.depth

    @property
    def referrer(self) -> str | None:
        return self.task.referrer

    @property
    def in_scope(self) -> bool:
        return self.task.tier == Tier.INSIDE

    @property
    def is_page(self) -> bool:
        return bool(self.task.role & Role.PAGE)

    @property
    def is_seed(self) -> bool:
        return bool(self.task.role & Role.SEED)

    @property
    def drawn(self) -> str | None:
        """The file that has the markup which its scripts made."""
        return self.notes.get(DRAWN) if DRAWN in (self.packed_notes or "") else None

    @property
    def renamed_links(self) -> dict[str, str]:
        return dict(self.notes.get(RENAMED, {})) if RENAMED in (self.packed_notes or "") else {}

    @property
    def cause(self) -> Reason | None:
        """The reason as a value, unless it is a status or a plug-in's own words."""
        return cause_of(self.reason) if self.reason else None

    @property
    def is_retryable(self) -> bool:
        status = self.status or 0
        return self.cause in RETRYABLE or status in (408, 429) or 500 <= status < 600

    @property
    def is_refused(self) -> bool:
        """Whether the server would not let us see it."""
        return self.status == 429 or self.cause in (Reason.CHALLENGE, Reason.NOTICE)

    @property
    def has_no_response(self) -> bool:
        return self.status is None and self.cause in NO_RESPONSE

    @property
    def is_guess(self) -> bool:
        """Whether nothing links to it, so that its absence is no fault."""
        return self.task.role & (Role.GUESS | Role.PAGE | Role.ASSET) == Role.GUESS

    @property
    def is_broken_link(self) -> bool:
        """Whether it is broken, and not only a guess that missed."""
        return self.outcome is Outcome.BROKEN and not self.is_guess

    @property
    def is_failure(self) -> bool:
        """Whether the server is at fault: a 5xx, no answer, or a body that broke off."""
        return self.outcome is Outcome.BROKEN and not 300 <= (self.status or 0) < 500

    @property
    def notes(self) -> dict[str, Any]:
        """What plug-ins put in `Page.notes`."""
        return json.loads(self.packed_notes) if self.packed_notes else {}

    @property
    def links(self) -> Links:
        return Links.unpack(self.packed_links)


class Assignment(NamedTuple):
    """A task that may start now: what a crawl thread takes from the queue."""

    task: Task
    earlier: Result | None = None  # The result of the task's earlier rounds.
    interval: float = 0  # Its host's.
    robots_url: str | None = None  # Ask for this instead; the task itself goes back.
    is_witness: bool = False  # It is done, and is asked for only to see whether its host is well.


class Attempt(NamedTuple):
    """One request's result, and what the table needs to plan the next."""

    result: Result
    links: Links
    sent: float  # By time.monotonic().
    sign: Sign = Sign.GOOD
    retryable: bool = False
    retry_after: float = 0
    waited: float = 0  # Seconds until the answer began.
    can_witness: bool = False  # It has worked, and may be asked for again.
    for_robots: bool = False  # It was for robots.txt, which the result's task waits for.
    is_postponed: bool = False  # Its task goes back, and has used up no attempt.
    set_cookie: bool = False
    again: bool = False  # A hook asks for the URL once more,
    discard: bool = False  # and that answer is to take this one's place.


class BrokenLink(NamedTuple):
    url: str
    source: str
    status: int | None
    reason: str | None
    text: str
    # A check fills these in.
    line: int | None = None
    file: str | None = None  # The source's, if it is in a folder.
    is_known: bool = False  # It is in the baseline.


class Wait(NamedTuple):
    """A site in trouble."""

    host: str
    reason: str
    seconds: float  # Since its trouble began.
    retry_after: float  # What it asked for, if anything.


class Progress(NamedTuple):
    done: int
    waiting: int
    failed: int
    waits: tuple[Wait, ...] = ()
    note: str = ""  # A plug-in's.
