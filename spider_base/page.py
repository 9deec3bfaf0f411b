"""A response as hooks and stores see it. Text, scan and tree are made when first asked for."""

import io
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from urllib3 import HTTPHeaderDict

from spider_base.drafts import scan_and_write
from spider_base.errors import PageError
from spider_base.markup.formats import MARKUP, SNIFFED, Format, decode, encoding_of, identify
from spider_base.markup.scan import UTF_8, Scan, scan_page
from spider_base.messages import Request, Response
from spider_base.payload import Payload
from spider_base.processes import Pool
from spider_base.text import json_line
from spider_base.urls import resolve, resolve_all
from spider_base.values import Kind, Link, Outcome, Result, Role, Task, Tier

if TYPE_CHECKING:
    from spider_base.markup.select import Part
    from spider_base.markup.tree import Element

_Value = TypeVar("_Value")
RECORDS = "_records"  # A note: for each name, its lines of JSON.
RECORDS_NAME = re.compile(r"\w[\w-]{0,59}")
LARGE_BODY = 8 * 1024 * 1024  # Beyond this, a body without links stays in a file.
_NOT_STORED = re.compile(
    "(?i)cookie|token|secret|session|api-?key|authorization|authentication-info"
    "|^content-(length|encoding)$|^transfer-encoding$"
)


@dataclass(eq=False, slots=True)
class Page:
    request: Request = field(repr=False)
    url: str
    status: int = 0  # 0 until there is an answer.
    headers: HTTPHeaderDict = field(default_factory=HTTPHeaderDict, repr=False)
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
    reads_the_same: bool | None = None  # As `previous`, if a plug-in has compared their text.
    doubt: str | None = None  # It is saved and followed, but unverified for this reason.
    drawn: str | None = field(default=None, repr=False)  # See `draw`.
    content_selector: str | None = field(default=None, repr=False)  # For `markdown`.
    notes: dict[str, Any] = field(default_factory=dict, repr=False)  # JSON, kept with the result.
    followed: list[Link] = field(default_factory=list, repr=False)
    last_round: Result | None = field(default=None, repr=False)  # See `ask_again`.
    is_saved: bool = False
    failure: PageError | None = None  # Why it is neither saved nor followed.
    code_error: str | None = None  # The reason, if a plug-in or the crawler itself failed on it.
    again: bool = False
    is_postponed: bool = False  # Its task stays waiting, and this attempt is no failure.
    waited: float = 0  # Seconds until the answer began.
    sent: float = field(default_factory=time.monotonic, repr=False)
    answered_by: str = ""  # Its own URL, unless a plug-in's Fetcher went elsewhere.
    pool: Pool = field(default=Pool(), repr=False)
    draft: str = field(default="", repr=False)  # A scratch file that the scan writes the body to.
    is_drafted: bool = field(default=False, repr=False)
    is_over: bool = field(default=False, repr=False)  # Its result is made.
    _encoding: str = field(default="", repr=False)
    _text: str | None = field(default=None, repr=False)
    _scan: Scan | None = field(default=None, repr=False)
    _tree: "Element | None" = field(default=None, repr=False)
    _memos: dict[object, Any] = field(default_factory=dict, repr=False)

    def receive(self, response: Response) -> None:
        """Take in what the response's head tells."""
        self.status, self.headers = response.status, response.headers
        self.location, self.sent, self.answered_by = response.location, response.sent, response.url
        self.waited = time.monotonic() - response.sent

    def restore(self, body: bytes | Path) -> None:
        """Make a 304 look as if the saved body had been fetched."""
        saved = self.previous
        assert saved
        self.status, self.not_modified = 200, True
        self.content, self.size, self.sha256 = body, saved.size, saved.sha256
        self.headers["Content-Type"] = saved.content_type or ""
        for name, value in (("ETag", saved.etag), ("Last-Modified", saved.modified)):
            if value and name not in self.headers:
                self.headers[name] = value
        with self.open() as file:
            self.media_type, self.format = identify(
                self.task, self.content_type, file.read(SNIFFED)
            )

    @property
    def is_new(self) -> bool:
        """Whether there is a body, and no earlier round has dealt with one."""
        return self.size is not None and not (self.last_round and self.last_round.size is not None)

    @property
    def in_scope(self) -> bool:
        return self.task.tier == Tier.INSIDE

    @property
    def is_seed(self) -> bool:
        return bool(self.task.role & Role.SEED)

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
        return bool(self.task.role & Role.ANY_ASSET)

    @property
    def is_html(self) -> bool:
        return self.format is Format.HTML

    @property
    def is_xml(self) -> bool:
        return self.media_type.endswith(("/xml", "+xml")) and not self.is_html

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
    def rendered(self) -> bool:
        return self.drawn is not None

    def draw(self, markup: str) -> None:
        """From now on, the text, scan, tree and links are this markup's. The body stays."""
        self.forget()
        self.drawn, self._encoding = markup, "utf-8"

    @property
    def encoding(self) -> str:
        self._encoding = self._encoding or encoding_of(self.body, self.headers.get("content-type"))
        return self._encoding

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = decode(self.body, self.encoding) if self.drawn is None else self.drawn
        return self._text

    def scan(self, *, anchors: bool = False) -> Scan:
        """The links and facts of an HTML or SVG body. For any other, it is empty."""
        if self._scan is None or self._scan.has_anchors < anchors:
            body = self.body if self.format in MARKUP else b""
            content_type = self.headers.get("content-type")
            if self.drawn is not None:
                body, content_type = self.drawn.encode(), UTF_8
            more = content_type, self.answered_by or self.url, anchors
            if self.draft and not self.is_drafted and body is self.content:
                self._scan, self.is_drafted = self.pool.call(
                    scan_and_write, body, self.draft, *more
                )
            else:
                self._scan = self.pool.call(scan_page, body, *more, holds_gil=False)
            self._scan.body = self._scan.body or body
        return self._scan

    @property
    def tree(self) -> "Element":
        """The lxml tree. It is empty if the body is neither HTML nor XML."""
        from spider_base.markup.tree import parse_html, parse_xml  # Most crawls never load lxml.

        if self._tree is None:
            parse = parse_xml if self.is_xml else parse_html
            self._tree = parse(self.text if "ml" in self.media_type else "")
        return self._tree

    @property
    def base(self) -> str:
        """What relative links start from."""
        return self.scan().base_for(self.answered_by or self.url)

    @property
    def robots_directives(self) -> list[str]:
        """From its headers and its <meta> tags."""
        tags = self.scan().robots if self.format in MARKUP else []
        return self.headers.getlist("x-robots-tag") + tags

    def stored_headers(self, secrets: Collection[str] = ()) -> list[tuple[str, str]]:
        """The headers that are true of the decoded body, less any that may hold a secret."""
        stored = []
        for name, value in self.headers.items():
            is_echo = name.lower() != "content-type" and any(each in value for each in secrets)
            if is_echo and name.lower() == "location" and self.location:
                stored.append((name, self.location))  # As the reports have it: with no user name.
            elif not is_echo and not _NOT_STORED.search(name):
                stored.append((name, value))
        return stored

    def absolute(self, href: str) -> str:
        """The URL that a browser would make of a link on this page."""
        address, mark, fragment = href.strip().partition("#")
        encoding = "utf-8" if address.isascii() or not self.is_html else self.encoding
        [url] = resolve_all([address], self.base, encoding)
        return url + mark + fragment if url else href

    def whole(self) -> "Part":
        """The page as one part."""
        from spider_base.markup.select import Part

        return Part(self.tree, self.absolute, is_xml=self.is_xml, is_whole=True)

    def select(self, css_or_xpath: str) -> list[str]:
        """The text of each match."""
        return self.whole().select(css_or_xpath)

    def first(self, css_or_xpath: str) -> str | None:
        """The text of the first match. An href or a src is made absolute."""
        return self.whole().first(css_or_xpath)

    def each(self, css_or_xpath: str) -> "list[Part]":
        """The elements that match, which can be selected from in turn."""
        return self.whole().each(css_or_xpath)

    @property
    def markdown(self) -> str:
        """The main content of an HTML page."""
        from spider_base.markup.markdown import markdown_of  # Slow to import.

        if not self.is_html:
            return ""
        return self.pool.call(markdown_of, self.text, self.base, self.content_selector)

    @property
    def metadata(self) -> dict[str, Any]:
        from spider_base.markup.metadata import metadata_of

        return metadata_of(self.scan())

    @property
    def meta(self) -> Any:
        """What `follow` was given for this page."""
        return self.memo(_meta_of)

    def follow(
        self,
        url: str | None,
        text: str = "",
        *,
        asset: bool = False,
        method: str | None = None,
        json: Any = None,
        data: Any = None,
        meta: Any = None,
        retry: bool = False,
    ) -> None:
        """Add a link, which may be relative. It passes `on_link` and the scope like any other."""
        self._refuse_if_over("follow")
        is_plain = method is json is data is meta is None
        payload = None if is_plain else Payload.of(method, json, data, meta, retry).pack()
        if url is not None and (whole := resolve(self.absolute(url))):
            self.followed.append(Link(whole, text, Kind.EMBED if asset else Kind.PAGE, 0, payload))

    def emit(self, record: Mapping[str, Any], name: str = "records") -> None:
        """Add a record to items/NAME.jsonl and .csv. It is kept with the page's result."""
        if not RECORDS_NAME.fullmatch(name) or not isinstance(record, Mapping):
            raise ValueError("emit() takes a dict, and a name of letters, digits, _ and -")
        self._refuse_if_over("emit")
        line = json_line(dict(record))
        self.notes.setdefault(RECORDS, {}).setdefault(name, []).append(line)

    def _refuse_if_over(self, method: str) -> None:
        if self.is_over:
            raise RuntimeError(f"too late for {method}(): call it in the hook or the loop's body")

    def memo(self, function: "Callable[[Page], _Value]") -> _Value:
        """`function(page)`, worked out once for this page."""
        if function not in self._memos:
            self._memos[function] = function(self)
        return cast(_Value, self._memos[function])

    def forget(self) -> None:
        """The task is over. A page that is kept holds only its bytes."""
        self._tree = self._text = self._scan = None
        self._memos.clear()

    def reject(self, reason: str, outcome: Outcome = Outcome.SKIPPED) -> None:
        """Neither save this response nor follow its links."""
        self.failure = PageError(reason, outcome)

    def ask_again(self) -> None:
        """Have the URL requested once more, paced as usual.

        After `reject`, the new answer takes this one's place. Otherwise this one is the page, and
        the new one, with `task.round` one higher, adds only its links and notes.
        """
        self.again = True

    def postpone(self) -> None:
        """Go on with this page, but count it as not done, so that it is fetched and shown again."""
        self.is_postponed = True


def _meta_of(page: Page) -> Any:
    meta = Payload.unpack(page.task.payload).meta
    return {} if meta is None else meta
