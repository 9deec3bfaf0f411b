"""A page's main content as Markdown. turbohtml writes it; here it is found and tidied.

The guess goes by what the page declares, and drops only what is named as clutter. Scoring by the
density of text would lose lists of links, and the short sections of a manual.
"""

import re
from collections.abc import Iterator
from functools import cache

from turbohtml import Element, Markdown, Text, parse

from spider_base.urls import resolve

_OPTIONS = Markdown(tables=Markdown.Tables(cell_blocks="text"), inline=Markdown.Inline(sup="^"))
# The first of these that a page has exactly once holds its content.
_MAIN = (
    "#mw-content-text, .mw-body",
    "[role=main]",
    "main",
)
# These may hold only a part of it, so they count if they have most of the text that is no menu.
_PERHAPS = "#main-content, #maincontent, .main-content", "#content, #main", "article"
# Each class costs time on every element that it is tried on, so most are tried on few.
_NEVER = """script, style, noscript, svg, select, textarea, dialog, iframe, template,
    x-template:not([shadowrootmode]), button:not([aria-expanded], :is(h2, h3, h4, h5, dt, p) *),
    img[src^="data:"]:not([data-src]), span[class*=edit].mw-editsection,
    a:is(.headerlink, .hash-link, .id_link, .mw-jump-link, .comment-reply-link, .skip-link),
    a[class*=anchor]:is(.header-anchor, .anchorjs-link, .anchor-link, .sl-anchor-link),
    [class*="-"]:is(.screen-reader-text, .sr-only, .visually-hidden), [class^=l]:is(.lnt, .linenos,
    .lineno, .line-numbers-wrapper, [class*=language-] > .lang),
    [hidden]:not([hidden=until-found], [role=tabpanel], [id^="S:"]), td.gutter,
    div:is(#siteSub, .magnify), [aria-hidden=true].katex-html"""
_FOR_LAYOUT = "table:not(:has(th)):has(pre, ul, ol, table, h1, h2, h3, p + p)"
_MENUS = """nav:not(.contents), aside:has(nav),
    footer:not(blockquote *, figure *, [class*=footnote]),
    :is(div, ul, ol, form, header):is([role=navigation], [role=banner], [role=contentinfo],
    [role=search], [role=dialog], .navheader, .navfooter, .breadcrumb, .breadcrumbs, .pagination,
    .pager, .md-sidebar, .printfooter, .catlinks, .comment-respond, .sharedaddy, #toc)"""
_AROUND = ":is(header, aside):not(article *, section *, .footnote)"
_NAMED = re.compile(
    r"(?i)(^|\s)(\w+[-_])?(\w*nav|navbar|navigation|menu|sidebar|banner|footer|header|masthead"
    r"|cookie\w*)"
    r"([-_](bar|banner|notice|consent|wrap\w*|container))?(\s|$)"
)
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:language|lang|highlight(?:-source)?|mw-highlight-lang)-([\w+#.-]+)"
)
_NO_LANGUAGE = {"default", "none", "text", "plain", "plaintext"}
_MARKS = {"", "#", "¶", "§", "🔗", "\u200b"}


def markdown_of(text: str, base: str, content: str | None = None) -> str:
    if "shadowrootmode" in text:  # A shadow root is content, but the parser would set it aside.
        text = re.sub(r"<(/?)template\b", r"<\1x-template", text)
    document = parse(text, positions=False)
    parts = _outermost(document.select(content)) if content else []
    if not parts and (body := document.select_one("body")):
        main = _main_of(body)
        is_all_menu = not _has_text(main)
        parts = parse(text).select("body") if is_all_menu else [main]
    return "\n\n".join(filter(None, (_written(part, base) for part in parts))) + "\n"


def has_match(text: str, selector: str) -> bool:
    """Raises ValueError if it is no CSS."""
    return parse(text, positions=False).select_one(selector) is not None


def _outermost(found: list[Element]) -> list[Element]:
    chosen = set(found)
    return [each for each in found if chosen.isdisjoint(each.ancestors)]


def _main_of(body: Element) -> Element:
    main = next(filter(_has_text, _the_only(body, _MAIN)), None)
    if main is not None and body.select_one('div[hidden][id^="S:"]'):
        main = None  # React sends the content after its placeholder.
    for each in (body if main is None else main).select(_MENUS):
        each.extract()
    if main is not None:
        return main
    named = filter(_is_named, body.select(":is(div, ul, td):is([class], [id])"))
    size, heading = len(body.text), body.select("h1")[-1:]
    for each in (*body.select(_AROUND), *named):
        # A wrapper may be named after what it makes room for, as in "with-sidebar".
        if len(each.text) < size / 2 and _is_clutter(each, heading):
            each.extract()
    size = len(body.text)
    likely = (each for each in _the_only(body, _PERHAPS) if len(each.text) > 0.7 * size)
    return next((each for each in likely if each.select_one("h1") or not body.select("h1")), body)


def _the_only(body: Element, rules: tuple[str, ...]) -> Iterator[Element]:
    return (found[0] for rule in rules if len(found := _outermost(body.select(rule))) == 1)


def _is_clutter(element: Element, heading: list[Element]) -> bool:
    """A block with the page's heading is not, nor is a note or a restaurant's menu."""
    if any(element in each.ancestors and not each.select_one("a") for each in heading):
        return False
    names = f"{element.tag} {element.attr('id') or ''} {element.attr('class') or ''}"
    in_links = sum(len(link.text) for link in element.select("a"))
    may_be_prose = re.search("(?i)^aside|menu|sidebar|banner", names) and "cookie" not in names
    return not may_be_prose or 3 * in_links > len(element.text.strip())


def _has_text(element: Element) -> bool:
    return any(element.stripped_strings)


def _is_named(element: Element) -> bool:
    return bool(_NAMED.search(f"{element.attr('id') or ''} {element.attr('class') or ''}"))


def _written(element: Element, base: str) -> str:
    element.remove(_NEVER)
    for link in element.select(':is(h1, h2, h3, h4, h5, h6) a[href^="#"]'):
        if link.text.strip() in _MARKS:
            link.extract()
        else:  # A heading that links to itself.
            link.unwrap()
    for block in element.select("pre"):
        _name_language(block)
    for table in element.select(_FOR_LAYOUT):
        for cell in table.select(":scope > * > tr > td"):
            cell.wrap(Element("div"))
            cell.unwrap()
        for row in table.select(":scope > *, :scope > * > tr"):
            row.unwrap()
        table.unwrap()
    for formula in element.select("math"):
        if source := formula.select_one("annotation[encoding*=tex]"):
            formula.replace_with(Text(f"${source.text}$"))
    for image in element.select("img[data-src]"):
        image.attrs["src"] = image.attr("data-src") or ""
    for link in element.select("a[title]"):
        del link.attrs["title"]
    element.strip_tags('a[href^="javascript:" i], a:empty')

    @cache
    def resolved(address: str) -> str:
        return resolve(address, base) or address

    def absolute(href: str) -> str:
        address, mark, fragment = href.partition("#")
        return resolved(address) + mark + fragment

    element.rewrite_links(absolute)
    return element.to_markdown(_OPTIONS).replace("&#160;", " ").replace("\xa0", " ")


def _name_language(block: Element) -> None:
    """Highlighters name it in many places, and the writer looks on the <code> only."""
    code = block.select_one("code")
    holders = [code, block, block.parent, block.parent and block.parent.parent]
    for each in holders:
        if isinstance(each, Element):
            named = _LANGUAGE.search(each.attr("class") or "")
            language = named[1] if named else each.attr("data-language") or each.attr("data-lang")
            if language and language not in _NO_LANGUAGE and re.fullmatch(r"[\w+#.-]+", language):
                code = code or block.wrap_children(Element("code"))
                code.attrs["class"] = f"language-{language}"
                return
