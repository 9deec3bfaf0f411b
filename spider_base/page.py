"""A response as hooks and stores see it. Text and tree are made when first asked for."""

import io
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, BinaryIO, Self

from urllib3 import HTTPHeaderDict
from w3lib.encoding import html_to_unicode

from spider_base.fetch.client import Request, Response
from spider_base.markup.tree import Element, parse_html, selector
from spider_base.urls import resolve, resolve_header
from spider_base.values import Kind, Link, Outcome, Result, Role, Task

REDIRECTS = {300, 301, 302, 303, 307, 308}
_CHARSET_RULE = re.compile(rb'@charset "(?!utf-16)([\w-]+)";')
_NOT_STORED = re.compile(
    "(?i)cookie|token|secret|session|api-?key|authorization|authentication-info"
    "|^content-(length|encoding)$|^transfer-encoding$"
)


class Format(Enum):
    HTML = auto()
    SVG = auto()
    CSS = auto()
    SITEMAP = auto()
    OTHER = auto()


def decode(body: bytes, content_type: str | None) -> tuple[str, str]:
    """The encoding and the text, as a browser finds them."""
    if "charset" not in (content_type or "").lower() and (rule := _CHARSET_RULE.match(body)):
        content_type = f"text/css; charset={rule[1].decode()}"  # CSS's own way to declare it.
    # w3lib panics on a body that ends in "<meta".
    return html_to_unicode(content_type, body + b"\n" if body[-5:].lower() == b"<meta" else body)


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
    _decoded: tuple[str, str] | None = field(default=None, repr=False)
    _tree: Element | None = field(default=None, repr=False)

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

    def _decode(self) -> tuple[str, str]:
        self._decoded = self._decoded or decode(self.body, self.headers.get("content-type"))
        return self._decoded

    @property
    def encoding(self) -> str:
        return self._decode()[0]

    @property
    def text(self) -> str:
        return self._decode()[1]

    @property
    def tree(self) -> Element:
        """The lxml tree. It is empty if the body is neither HTML nor XML."""
        if self._tree is None:
            self._tree = parse_html(self.text if "ml" in self.media_type else "")
        return self._tree

    @property
    def base(self) -> str:
        """What relative links start from."""
        own = self.request.base or self.url
        for element in self.tree.iter("base"):
            if (href := element.get("href")) is not None:
                return resolve(href, own) or own
        return own

    def stored_headers(self, secrets: Collection[str] = ()) -> list[tuple[str, str]]:
        """The headers that are true of the decoded body, less any that may hold a secret."""
        return [
            (name, value)
            for name, value in self.headers.items()
            if not _NOT_STORED.search(name) and not any(secret in value for secret in secrets)
        ]

    def select(self, css_or_xpath: str) -> list[str]:
        """The text of each match."""
        return selector(css_or_xpath)(self.tree)

    def follow(self, url: str, text: str = "", *, asset: bool = False) -> None:
        """Add a link, which may be relative. It passes `on_link` and the scope like any other."""
        if whole := resolve(url, self.base):
            self.followed.append(Link(whole, text, Kind.EMBED if asset else Kind.PAGE))

    def release(self, folder: Path) -> None:
        """The task is over. A page that is kept holds neither its tree nor a spare file."""
        self._tree = self._decoded = None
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
