"""A page's main content as Markdown. turbohtml writes it; here it is found and tidied.

The guess goes by what the page declares, and drops only what is named as clutter. Scoring by the
density of text would lose lists of links, and the short sections of a manual.
"""

import re
from functools import cache

from turbohtml import Element, Markdown, parse

from spider_base.urls import resolve

_OPTIONS = Markdown(tables=Markdown.Tables(cell_blocks="text"))
# The first of these that a page has exactly once holds its content.
_MAIN = (
    "#mw-content-text, .mw-body",
    "[role=main]",
    "main",
    "#main-content, #maincontent, .main-content",
    "#content, #main",
)
# Each class costs time on every element that it is tried on, so most are tried on few.
_NEVER = """script, style, noscript, svg, select, textarea, dialog, iframe, template,
    x-template:not([shadowrootmode]), button:not([aria-expanded], :is(h2, h3, h4, h5, dt) *),
    img[src^="data:"]:not([data-src]), span[class*=edit].mw-editsection,
    a:is(.headerlink, .hash-link, .id_link, .mw-jump-link, .comment-reply-link, .skip-link),
    a[class*=anchor]:is(.header-anchor, .anchorjs-link, .anchor-link, .sl-anchor-link),
    [class*="-"]:is(.screen-reader-text, .sr-only, .visually-hidden), [class^=l]:is(.lnt, .linenos,
    .lineno, .line-numbers-wrapper, [class*=language-] > .lang),
    [hidden]:not([hidden=until-found], [role=tabpanel]), div:is(#siteSub, .magnify)"""
_FOR_LAYOUT = "table:not(:has(th)):has(pre, ul, ol, table, h1, h2, h3, p + p)"
_MENUS = """nav:not(.contents), footer:not(blockquote *, figure *), aside:has(nav),
    :is(div, ul, ol, form, header):is([role=navigation], [role=banner], [role=contentinfo],
    [role=search], [role=dialog], .navheader, .navfooter, .breadcrumb, .breadcrumbs, .pagination,
    .pager, .md-sidebar, .printfooter, .catlinks, .comment-respond, .sharedaddy, #toc)"""
_AROUND = ":is(header, aside):not(article *, section *, .footnote)"
_NAMED = re.compile(
    r"(?i)(^|\s)(\w+[-_])?(nav|navbar|navigation|menu|sidebar|footer|header|masthead|cookie\w*)"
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


def check_selector(text: str) -> None:
    """Raises ValueError."""
    parse("").select(text)


def _outermost(found: list[Element]) -> list[Element]:
    chosen = set(found)
    return [each for each in found if chosen.isdisjoint(each.ancestors)]


def _main_of(body: Element) -> Element:
    declared = (found[0] for rule in _MAIN if len(found := _outermost(body.select(rule))) == 1)
    main = next((each for each in declared if _has_text(each)), None)
    if main is None and len(found := _outermost(body.select("article"))) == 1:
        main = found[0] if 3 * len(found[0].text) > len(body.text) else None
    clutter = (body if main is None else main).select(_MENUS)
    if main is None:
        main, half = body, len(body.text) / 2
        named = (e for e in body.select(":is(div, ul, td):is([class], [id])") if _is_named(e))
        # A wrapper may be named after what it makes room for, as in "with-sidebar".
        clutter += (each for each in (*body.select(_AROUND), *named) if len(each.text) < half)
    for each in clutter:
        each.extract()
    return main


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
                inner = Element("code", {"class": f"language-{language}"})
                inner.set_text(block.to_text() if block.select_one("br, div") else block.text)
                block.clear()
                block.append(inner)
                return
