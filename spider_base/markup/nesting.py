"""Makes libxml2 nest as browsers do. It would end the <h3> of <h3><p>Tea</p></h3> at the <p>.

It looks at the innermost open element only, so a spacer round the child keeps the parent open.
"""

import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

SPACER = "mini-spider-spacer"
_CHILDREN = """:is(h1, h2, h3, h4, h5, h6, b, i, u, s, small, big, tt, strike, font) >
    :is(p, center, table, form, li, fieldset), a[href] > :is(table, fieldset),
    :is(ul, ol, dl) > :is(form, pre, address), :is(pre, address) > :is(ul, dl, table, form)"""
_STRAY_END = re.compile(r"end tag : (h\d|[abisu]|small|big|tt|strike|font|[uod]l|pre|address)$")


def spaced(data: bytes, errors: Iterable[Any]) -> bytes | None:
    """The page with its spacers, if the parser has met the end tag of such a parent too late."""
    if not any(_STRAY_END.search(each.message) for each in errors):
        return None
    from turbohtml.rewrite import rewrite  # Slow to import, and few pages need it.

    numbers = itertools.count()

    def space(element: Any) -> None:
        tag = f"{SPACER} {next(numbers)}"
        element.before(f"<{tag}>", html=True)
        element.after(f"</{tag}>", html=True)

    with suppress(ValueError):  # They nest deeper than the rewriter follows.
        text = rewrite(data.decode(), elements=[(_CHILDREN, space)])
        # Round a child that has no end tag, a spacer would keep that open too.
        if ended := set(re.findall(rf"</{SPACER} (\d+)>", text)):
            return re.sub(rf"<{SPACER} (\d+)>", lambda m: m[0] * (m[1] in ended), text).encode()
    return None
