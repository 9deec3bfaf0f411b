"""A page's main content as Markdown. turbohtml writes it; here it is found and tidied.

The guess goes by what the page declares, and drops only what is named as clutter. Scoring by the
density of text would lose lists of links, and the short sections of a manual.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain, filterfalse, takewhile, zip_longest

from turbohtml import Element, Markdown, Text, parse

from spider_base.markup.formulas import tex_of
from spider_base.urls import resolve, target_of

_OPTIONS = Markdown(tables=Markdown.Tables(cell_blocks="text"), inline=Markdown.Inline(sup="^"))
# The first of these that a page has exactly once holds its content.
_MAIN = (
    "#mw-content-text, .mw-body",
    "[role=main]",
    "main",
)
# These may hold only a part of it, so they count if they have most of the text that is no menu.
_PERHAPS = "#main-content, #maincontent, .main-content", "#content, #main", "article"
_UNSEEN = '[class*="-"]:is(.screen-reader-text, .sr-only, .visually-hidden)'
# Each class costs time on every element that it is tried on, so most are tried on few.
_NEVER = f"""script, style, noscript, svg, select, textarea, dialog, iframe, template,
    x-template:not([shadowrootmode]), button:not([aria-expanded], [class*=accordion],
    [class*=collaps], [class*=question], [class*=faq], :is(h2, h3, h4, h5, dt, p) *),
    a:is(.headerlink, .hash-link, .id_link, .mw-jump-link, .comment-reply-link, .skip-link),
    a[class*=anchor]:is(.header-anchor, .anchorjs-link, .anchor-link, .sl-anchor-link),
    [class^=l]:is(.lnt, .linenos, .lineno, .line-numbers-wrapper, pre .ln,
    [class*=language-] > .lang), {_UNSEEN}:not(td *),
    [hidden]:not([hidden=until-found], [role=tabpanel], [role=region], [aria-labelledby],
    [id^="S:"], [class*=accordion], [class*=collaps], [class*=faq], [class*=answer]),
    td.gutter, div:is(#siteSub, .magnify), [aria-hidden=true].katex-html,
    span[class*=edit].mw-editsection"""
_FOR_LAYOUT = "table:not(:has(th)):has(pre, ul, ol, table, h1, h2, h3, p + p)"
_MENUS = """nav:not(.contents), aside:has(nav),
    footer:not(blockquote *, figure *, [class*=footnote]),
    :is(div, ul, ol, form, header):is([role=navigation], [role=banner], [role=contentinfo],
    [role=search], [role=dialog], .navheader, .navfooter, .breadcrumb, .breadcrumbs, .pagination,
    .pager, .md-sidebar, .printfooter, .catlinks, .comment-respond, .sharedaddy, #toc)"""
_AROUND = ":is(header, aside):not(article *, section *, .footnote)"
_NAMED = re.compile(
    r"(?i)(^|\s)(?!category-|tag-)(\w+[-_])?(\w*nav|navbar|navigation|menu|sidebar|banner|footer|header|masthead"
    r"|cookie\w*)"
    r"([-_](bar|banner|notice|consent|wrap\w*|container))?(\s|$)"
)
_MAY_BE_PROSE = re.compile(
    r"(?i)^aside|menu|sidebar|banner|\b(?!(site|page|main|global)[-_])[a-z\d]+[-_](header|footer)"
)
_SOURCES = "data-src", "data-lazy-src", "data-original", "data-lazy", "src", "data-srcset", "srcset"
_FORMULA = "\ufdd0"  # Holds a formula's place, as the writer would escape its TeX.
_LANGUAGE = re.compile(
    r"(?:^|\s)(?:language|lang|highlight(?:-source)?|mw-highlight-lang)-([\w+#.-]+)"
)
_NO_LANGUAGE = {"default", "none", "text", "plain", "plaintext"}
_HOME = re.compile(r"/(index\.\w+)?")
_MARKS = {"", "#", "¶", "§", "🔗", "\u200b"}


def markdown_of(text: str, base: str, content: str | None = None) -> str:
    if "shadowrootmode" in text:  # A shadow root is content, but the parser would set it aside.
        text = re.sub(r"<(/?)template\b", r"<\1x-template", text)
    if text.startswith("<?xml"):  # HTML has no empty form of these, and would read on to the end.
        text = re.sub(r"<(script|title|style|textarea|iframe)\b[^<>]{0,2000}/>", "", text)
    document = parse(text, positions=False)
    parts = _outermost(document.select(content)) if content else []
    if not parts and (body := document.select_one("body")):
        _unlink_title(body, base)
        main = _main_of(body)
        is_all_menu = not _has_text(main)
        parts = parse(text).select("body") if is_all_menu else [*_lead(body, main), main]
    return "\n\n".join(filter(None, (_written(part, base) for part in parts))) + "\n"


def has_match(text: str, selector: str) -> bool:
    """Raises ValueError if it is no CSS."""
    return parse(text, positions=False).select_one(selector) is not None


def _outermost(found: list[Element]) -> list[Element]:
    chosen = set(found)
    return [each for each in found if chosen.isdisjoint(each.ancestors)]


def _unlink_title(body: Element, base: str) -> None:
    """A linked <h1> is taken for the site's name, but a post's title may link to the post."""
    for link in body.select("h1 a[href]:not([rel~=home], [href^='#'])"):
        if resolve(link.attr("href") or "", base) == base and not _HOME.fullmatch(target_of(base)):
            link.unwrap()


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
    return next((each for each in likely if _has_all_sections(each, body)), body)


def _lead(body: Element, main: Element) -> list[Element]:
    """The page's own heading and the paragraphs after it, if they stand above the main content."""
    heading = None if main.select_one("h1") else body.select_one("h1:not(:has(a))")
    title = body.parent.select_one("title") if heading and body.parent else None
    if not (heading and title and _has_text(heading)):
        return []
    is_named_within = any(each.text.strip() in title.text for each in main.select("h2")[:1])
    if is_named_within or not title.text.strip().startswith(heading.text.strip()):
        return []  # It is the site's name.
    return [heading, *takewhile(lambda each: each.tag == "p", _elements_after(heading))]


def _elements_after(element: Element) -> Iterator[Element]:
    return (each for each in element.next_siblings if isinstance(each, Element))


def _has_all_sections(element: Element, body: Element) -> bool:
    """Beside it, only blocks of links may have a heading."""
    if body.select_one("h1") and not element.select_one("h1"):
        return False
    others = set(body.select("h2, h3")) - set(element.select("h2, h3"))
    blocks = {each.parent for each in others}
    return all(isinstance(each, Element) and _is_mostly_links(each) for each in blocks)


def _the_only(body: Element, rules: tuple[str, ...]) -> Iterator[Element]:
    return (found[0] for rule in rules if len(found := _outermost(body.select(rule))) == 1)


def _is_clutter(element: Element, heading: list[Element]) -> bool:
    """A block with the page's heading is not, nor is a note or a restaurant's menu."""
    if any(element in each.ancestors and not each.select_one("a") for each in heading):
        return False
    names = f"{element.tag} {element.attr('id') or ''} {element.attr('class') or ''}"
    return not _MAY_BE_PROSE.search(names) or "cookie" in names or _is_mostly_links(element)


def _is_mostly_links(element: Element) -> bool:
    return 3 * sum(len(link.text) for link in element.select("a")) > len(element.text.strip())


def _has_text(element: Element) -> bool:
    return any(element.stripped_strings)


def _is_named(element: Element) -> bool:
    return bool(_NAMED.search(f"{element.attr('id') or ''} {element.attr('class') or ''}"))


def _written(element: Element, base: str) -> str:
    _use_spoken_text(element)
    element.remove(_NEVER)
    for link in element.select(':is(h1, h2, h3, h4, h5, h6) a[href^="#"]'):
        if link.text.strip() in _MARKS:
            link.extract()
        else:  # A heading that links to itself.
            link.unwrap()
    for block in element.select("pre"):
        _name_language(block)
    for table in filterfalse(_is_grid, element.select(_FOR_LAYOUT)):
        for cell in table.select(":scope > * > tr > td"):
            cell.wrap(Element("div"))
            cell.unwrap()
        for row in table.select(":scope > *, :scope > * > tr"):
            row.unwrap()
        table.unwrap()
    formulas = []
    for formula in _outermost(element.select("math")):
        if tex := tex_of(formula):
            formulas.append(f"${tex}$")
            formula.replace_with(Text(_FORMULA))
    for image in element.select("img"):
        _choose_source(image)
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
    text = element.to_markdown(_OPTIONS).replace("&#160;", " ").replace("\xa0", " ")
    pieces = zip_longest(text.split(_FORMULA), formulas, fillvalue="")
    return "".join(chain.from_iterable(pieces))


def _use_spoken_text(element: Element) -> None:
    """What a screen reader gets for a cell with only an icon, or for a price such as 19⁹⁹."""
    for cell in filterfalse(_has_text, element.select("td:has(svg[aria-label])")):
        for icon in cell.select("svg[aria-label]"):
            icon.replace_with(Text(icon.attr("aria-label") or ""))
    for spoken in element.select(f"{_UNSEEN}:has(+ [aria-hidden=true])"):
        drawn = next(_elements_after(spoken))
        if re.findall(r"\d", spoken.text) == re.findall(r"\d", drawn.text) != []:
            drawn.extract()
            spoken.unwrap()


def _is_grid(table: Element) -> bool:
    """Data, though it has no <th>: even rows, and no one cell that holds the page."""
    if table.select_one("pre, table, h1, h2, h3"):
        return False
    rows = [[len(cell.text.strip()) for cell in row.select("td")] for row in table.select("tr")]
    sizes = list(chain.from_iterable(rows))
    is_even = len(rows) > 1 and len({*map(len, rows)}) == 1 and len(rows[0]) > 1
    return is_even and 2 * max(sizes) < sum(sizes)


def _choose_source(image: Element) -> None:
    """A lazy image's src is only a placeholder."""
    for name in _SOURCES:
        if (source := (image.attr(name) or "").strip()) and not source.startswith("data:"):
            image.attrs["src"] = source.split()[0].rstrip(",") if "set" in name else source
            return
    image.extract()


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
