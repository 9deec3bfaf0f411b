"""A response as hooks and stores see it. Text, scan and tree are made when first asked for."""

import io
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

from urllib3 import HTTPHeaderDict

from spider_base.fetch.client import Request, Response
from spider_base.markup.formats import Format, decode, encoding_of
from spider_base.markup.scan import Scan, scan
from spider_base.urls import resolve, resolve_header
from spider_base.values import Kind, Link, Outcome, Result, Role, Task

if TYPE_CHECKING:
    from spider_base.markup.tree import Element

REDIRECTS = {300, 301, 302, 303, 307, 308}
_NOT_STORED = re.compile(
    "(?i)cookie|token|secret|session|api-?key|authorization|authentication-info"
    "|^content-(length|encoding)$|^transfer-encoding$"
)


@dataclass(eq=False, slots=True)
class Page:
    request: Request = field(repr=False)
    url: str
    status: int
    headers: HTTPHeaderDict = field(repr=False)
    media_type: str = ""  # From Content-Type, or from the body if there is none.
    format: Format = Format.OTHER
    content: bytes | Path = field(default=b"", repr=False)  # A large body waits in a file.
    size: int | None = None  # None if the body was not downloaded.
    sha256: str | None = None
    elapsed: float = 0
    fetched_at: float = field(default_factory=time.time)
    location: str | None = None  # Where a redirect leads.
    path: str | None = None  # Its file in the output folder, once it is saved.
    previous: Result | None = field(default=None, repr=False)  # As last saved.
    not_modified: bool = False  # The server said 304, and the body is the saved one.
    notes: dict[str, Any] = field(default_factory=dict, repr=False)  # JSON, kept with the result.
    followed: list[Link] = field(default_factory=list, repr=False)
    verdict: tuple[Outcome, str] | None = None
    again: bool = False
    _encoding: str = field(default="", repr=False)
    _text: str | None = field(default=None, repr=False)
    _scan: Scan | None = field(default=None, repr=False)
    _tree: "Element | None" = field(default=None, repr=False)

    @classmethod
    def of(cls, request: Request, response: Response) -> Self:
        """The page as far as the response's head tells."""
        page = cls(request, request.url, response.status, response.headers)
        if page.status in REDIRECTS and (locations := page.headers.getlist("location")):
            page.location = resolve_header(locations[0], page.url) if locations[0] else None
        return page

    @property
    def task(self) -> Task:
        return self.request.task

    @property
    def depth(self) -> int:
        return self.task.depth

    @property
    def referrer(self) -> str | None:
        return self.task.referrer

    @property
    def is_asset(self) -> bool:
        return bool(self.task.role & Role.ASSET)

    @property
    def is_html(self) -> bool:
        return self.format is Format.HTML

    @property
    def content_type(self) -> str:
        return self.headers.get("content-type") or self.media_type

    @property
    def body(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    def open(self) -> BinaryIO:
        """The body as a stream, for bodies too large to hold."""
        return (
            io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")
        )

    @property
    def encoding(self) -> str:
        self._encoding = self._encoding or encoding_of(self.body, self.headers.get("content-type"))
        return self._encoding

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = decode(self.body, self.encoding)
        return self._text

    @property
    def scan(self) -> Scan:
        """The links, anchors and facts of an HTML or SVG body. For any other, it is empty."""
        if self._scan is None:
            is_markup = self.format in (Format.HTML, Format.SVG)
            self._scan = scan(self.body, self.encoding) if is_markup else scan(b"", "utf-8")
        return self._scan

    @property
    def tree(self) -> "Element":
        """The lxml tree. It is empty if the body is neither HTML nor XML."""
        from spider_base.markup.tree import parse_html  # Most crawls never load lxml.

        if self._tree is None:
            self._tree = parse_html(self.text if "ml" in self.media_type else "")
        return self._tree

    @property
    def base(self) -> str:
        """What relative links start from."""
        return self.scan.base_for(self.request.base or self.url)

    def stored_headers(self, secrets: Collection[str] = ()) -> list[tuple[str, str]]:
        """The headers that are true of the decoded body, less any that may hold a secret."""
        return [
            (name, value)
            for name, value in self.headers.items()
            if not _NOT_STORED.search(name) and not any(secret in value for secret in secrets)
        ]

    def select(self, css_or_xpath: str) -> list[str]:
        """The text of each match."""
        from spider_base.markup.tree import selector

        return selector(css_or_xpath)(self.tree)

    def follow(self, url: str, text: str = "", *, asset: bool = False) -> None:
        """Add a link, which may be relative. It passes `on_link` and the scope like any other."""
        if whole := resolve(url, self.base):
            self.followed.append(Link(whole, text, Kind.EMBED if asset else Kind.PAGE))

    def release(self, folder: Path) -> None:
        """The task is over. A page that is kept holds neither its tree nor a spare file."""
        self._tree = self._text = self._scan = None
        if isinstance(self.content, Path) and not self.not_modified:
            self.content.unlink(missing_ok=True)
            self.content = folder / self.path if self.path else self.content

    def reject(self, reason: str, outcome: Outcome = Outcome.SKIPPED) -> None:
        """Neither save this response nor follow its links."""
        self.verdict = Outcome(outcome), str(reason)

    def ask_again(self) -> None:
        """Have the URL requested once more, paced as usual.

        After `reject`, the new answer takes this one's place. Otherwise this one is the page, and
        the new one, with `task.round` one higher, adds only its links and notes.
        """
        self.again = True
