"""Tells a shell, whose main content is missing without its scripts, from an ordinary page."""

import re
from collections.abc import Iterable
from dataclasses import replace
from enum import Enum, auto

from spider_base.markup.scripts import JSON
from spider_base.plugin import Kind, Link, Page
from spider_base.urls import resolve_all, site_of

_FEW_WORDS, _MANY_WORDS = 40, 60
_LINKS_OF_A_LIST = 3  # More than "previous" and "next".
_LONG_MAIN = 30_000  # Bytes. More than any placeholder takes.
_MANY_PARAGRAPHS = 25  # More than menus and footers have.
_GLANCE = 6000  # Bytes.
_TAG = re.compile(rb"(?s)<(?:!--.*?(?:-->|\Z)|[^>]*+>?)")
_NOT_TEXT = re.compile(rb"<(?:script|style|noscript|template)")
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+")
_PLACEHOLDER = re.compile(
    r"(?i)(load|lad|charg|carga|carreg|carica|redirect|загруз|please wait|one moment|skip to)"
    r"|.*(javascript|加载|載入|読み込み)"
)
_TEXT = ":not(script):not(style):not(title):not(noscript):not(option)::text"
_AROUND = """nav, header, footer, aside, noscript, template:not([shadowrootmode]),
    [role=navigation], [role=banner], dialog"""
# Too rough to tell that a page is blank, but good for telling what its scripts have added.
_AROUND_OR_MENU = f'{_AROUND}, div[id$="nav" i], #navigation, #navbar, #sidebar'
_IN_A_LIST = ":is(li, tr, article, h2, h3, h4) a::attr(href)"
_MAIN = ":is(main, [role=main])"
_MEDIA = "img, video, audio, iframe, frame, object, embed, form, input"
# An element that is named, so that a script can find it, and is empty. Or a custom one.
_SLOT = re.compile(
    r"(?i)<(?:(?:div|main|section|article|ul|ol|table|tbody)\s[^<>]{0,300}?\bid\s*="
    r"""(?!["']?(?:fb-root|ads?\b|div-gpt|google|disqus|cookie))|main\b|[a-z]+-[a-z])"""
    r"[^<>]{0,500}>\s*(?:<!--[^<>]*-->\s*)*(?:load[^<]{0,30})?</"
)
_FOR_CONTROLS = re.compile(
    r"""(?i)(^<|\sid\s*=\s*["']?)[\w-]*?(nav|(side|split|tool|top)bar|search(?!.?result))"""
)
# Any empty element that may be one. This is five times as quick, for whole pages of any size.
_EMPTY = re.compile(
    rb"<(?:div|main|section|article|ul|ol|table|tbody|[a-z]++-)[^<>]*+>"
    rb"\s*+(?:<!--[^<>]*+>\s*+)*+(?:load[^<]{0,30})?</"
)
# Other signs that content is to come.
_WAITS = re.compile(
    r"""(?ix)>\s*loading\b[^<]{0,40}(\.\.\.|…)\s*< | BAILOUT_TO_CLIENT_SIDE_RENDERING
    | <tbody[^<>]{0,300}>\s*</ | \s(v-for|x-for|ng-repeat)=
    | <(div|ul|section)\s[^<>]{0,300}?class=["']?[\w\s-]{0,100}?
      \b(list|results|products|items|grid|cards|spinner|loader|skeleton)\b[^<>]{0,300}>\s*</
    | \sid=["']?(root|app)["']?>\s*<img[^<>]{0,500}>\s*</"""
)
_WORKS = re.compile(
    r"location(\.href)?\s*=[^=]|location\.(replace|assign)\(|document\.write|\bfetch\("
)


class Need(Enum):
    NONE = auto()
    LIKELY = auto()  # It has few words, and an empty place for more.
    SURE = auto()  # It has no content at all.


def has_scripts(page: Page) -> bool:
    """Data in a <script>, such as JSON-LD, is none."""
    scan = page.scan()
    return Kind.SCRIPT in scan.hrefs or not all(map(JSON.match, scan.inline_scripts))


def need_of(page: Page) -> Need:
    if _is_plainly_full(page.body) or (words := words_in(page, _FEW_WORDS)) > _FEW_WORDS:
        return Need.NONE
    if not words and not has_media(page):
        return Need.SURE
    has_slot = any(not _FOR_CONTROLS.search(slot) for slot in _SLOT.findall(page.text))
    has_work = has_slot or any(map(_WORKS.search, page.scan().inline_scripts))
    return Need.LIKELY if has_work or _WAITS.search(page.text) else Need.NONE


def has_few_words(page: Page) -> bool:
    return words_in(page, _FEW_WORDS) <= _FEW_WORDS


def slots_of(page: Page) -> set[str]:
    """Its empty places for content, as their markup less any numbers."""
    empty = (each.decode("latin-1") for each in set(_EMPTY.findall(page.body.lower())))
    slots = (each for each in empty if _SLOT.match(each) or _WAITS.search(each))
    return {re.sub(r"\d+|\s+(?!id\b)[\w-]+=(\"[^\"]*\"|\S*)", "", each) for each in slots}


def _is_plainly_full(body: bytes) -> bool:
    """A glance, which spares most pages the pass that counts their words."""
    start, end = body.find(b"<main"), body.rfind(b"</main>")
    if not 0 <= start < end:
        return body.count(b"</p>") > _MANY_PARAGRAPHS
    first = _NOT_TEXT.split(body[start : min(end, start + _GLANCE)], 1)[0]
    return end - start > _LONG_MAIN or len(_TAG.sub(b" ", first).split()) > _FEW_WORDS


def words_in(page: Page, most: int = 5000, around: str = _AROUND) -> int:
    """In its main content, without what only asks the reader to wait. It stops past `most`."""
    scan = page.scan()
    if _has_main(page):
        shown, others = scan.values(f"{_MAIN}::text, {_MAIN} {_TEXT}", f"{_MAIN} noscript ::text")
    else:
        shown, others = scan.values(_TEXT, f":is({around}) ::text")
    skipped, count = set(others), 0
    for piece in shown:
        text = piece.strip()
        if text and piece not in skipped and not (len(text) < 200 and _PLACEHOLDER.match(text)):
            count += len(_WORD.findall(text, 0, 5000))
            if count > most:
                break
    return count


def has_media(page: Page, more: str = "") -> bool:
    """Whether its main content has pictures or forms. A spinner is no picture."""
    media = _in_content(page, f":is({_MEDIA}{more})")
    return any(not re.search("(?i)spin|load|logo", each[:300]) for each in media)


def _in_content(page: Page, selector: str) -> set[str]:
    inside = f"{_MAIN} " * _has_main(page)
    found, around = page.scan().values(f"{inside}{selector}", f":is({_AROUND}) {selector}")
    return {*found} - {*around}


def _has_main(page: Page) -> bool:
    return bool(re.search(r"""<main[\s>]|role=["']?main\b""", page.text))


class Served:
    """What a page had before its scripts ran, to hold against the markup that they made."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self.links = [
            Link(url, text, Kind(kind))
            for kind, texts in page.scan().hrefs.items()
            for url, text in zip(self._urls(page, texts), texts.values(), strict=True)
            if url
        ]
        self.assets = [link for link in self.links if link.is_asset]
        self.urls = {link.url for link in self.links} | {page.url}

    def is_added_to_by(self, drawn: Page) -> bool:
        return words_in(drawn) > words_in(self._page) or bool(Served(drawn).urls - self.urls)

    def lacks_content_of(self, drawn: Page) -> bool:
        """Whether the scripts double the words of its main content, or add a list to <main>."""
        before, after = (words_in(each, around=_AROUND_OR_MENU) for each in (self._page, drawn))
        if after >= before + max(_MANY_WORDS, before):
            return True
        listed = _in_content(drawn, _IN_A_LIST) if _has_main(drawn) else ()
        added = (url for url in {*self._urls(drawn, listed)} - self.urls if url)
        return sum(is_other_page(url, drawn) for url in added) >= _LINKS_OF_A_LIST

    def links_added_by(self, drawn: Page) -> list[Link]:
        """To pages, and to the site's own images. Others may be tracking pixels."""
        site, new = site_of(drawn.url), Served(drawn).links
        return [
            link
            for link in new
            if link.url not in self.urls
            if link.kind is Kind.PAGE or (link.kind is Kind.IMAGE and site_of(link.url) == site)
        ]

    @staticmethod
    def _urls(page: Page, hrefs: Iterable[str]) -> list[str]:
        return resolve_all([href.partition("#")[0] for href in hrefs], page.base, page.encoding)


def is_other_page(url: str, page: Page) -> bool:
    """Of the same site. With the page's own path, it is a way to search, sort or print it."""
    is_own_path = url.partition("?")[0] == page.url.partition("?")[0]
    return site_of(url) == site_of(page.url) and not is_own_path


def drawn_copy(page: Page, markup: str) -> Page:
    drawn = replace(page, _memos={})
    drawn.draw(markup)
    return drawn
