"""A MathML formula as TeX. Its bare text would mislead: a half would read as 12."""

import re

from turbohtml import Element

# By the element and the number of its children. A script is the same under or beside its base.
_LAYOUTS = {
    ("mfrac", 2): r"\frac{{{0}}}{{{1}}}",
    ("mroot", 2): r"\sqrt[{1}]{{{0}}}",
    **dict.fromkeys([("msub", 2), ("munder", 2)], "{0}_{{{1}}}"),
    **dict.fromkeys([("msup", 2), ("mover", 2)], "{0}^{{{1}}}"),
    **dict.fromkeys([("msubsup", 3), ("munderover", 3)], "{0}_{{{1}}}^{{{2}}}"),
}
# Those with any number of children: what stands before, between and after them.
_LISTS = {
    "msqrt": (r"\sqrt{", "", "}"),
    "mfenced": ("(", ", ", ")"),
    "mtable": (r"\begin{matrix}", r" \\ ", r"\end{matrix}"),
    "mtr": ("", " & ", ""),
}


def tex_of(formula: Element) -> str:
    """The author's own TeX if the <math> has it. Its children may be used up."""
    source = formula.select_one("annotation[encoding*=tex]")
    if not (tex := source.text if source else formula.attr("alttext")):
        formula.remove("annotation, annotation-xml, mphantom")
        written: dict[Element, str] = {}
        for each in (*reversed(formula.select("*")), formula):  # Children come first.
            written[each] = _written(each, written)
        tex = written[formula]
    return re.sub(r"<(?=\S)", "< ", " ".join(tex.split()))  # So that it opens no HTML tag.


def _written(element: Element, written: dict[Element, str]) -> str:
    parts = [written.pop(each) for each in element.children if isinstance(each, Element)]
    if not parts:
        text = re.sub(r"[{}$%&#_]", r"\\\g<0>", element.text.strip())
        return rf"\text{{ {text} }}" if element.tag == "mtext" and text else text
    if layout := _LAYOUTS.get((element.tag, len(parts))):
        return layout.format(*parts)
    before, between, after = _LISTS.get(element.tag, ("", "", ""))
    return before + between.join(parts) + after
