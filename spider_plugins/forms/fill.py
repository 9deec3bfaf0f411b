"""An HTML form, filled in as a browser would send it."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from frostwork import resolve_label
from urllib3 import encode_multipart_formdata

from spider_base.markup.formats import encoding_of
from spider_base.markup.tree import Element, parse_html, text_of
from spider_base.plugin import (
    CrawlError,
    Page,
    Request,
)
from spider_base.urls import resolve

_CONTROLS = "input", "select", "textarea", "button"
_END = "mini-spider-form-end"
_SIGN_UP = re.compile("(?i)regist|sign[-_ ]?up|create")
Form = tuple[Element, list[Element]]  # And its controls.


class Submission(NamedTuple):
    url: str
    data: bytes | None = None  # None for a GET, whose values are in the URL.
    content_type: str = ""

    def apply(self, request: Request) -> Request:
        if self.data is not None:
            request.method, request.data = "POST", self.data
            request.headers["Content-Type"] = self.content_type
        return request


def fields_of(section: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """A conf section's url, and its field.NAME values by name. Raises ValueError."""
    url, fields = None, {}
    for key, value in section.items():
        if key.lower() == "url":
            url = resolve(value.strip("\"'"))
        elif key.lower().startswith("field."):
            fields[key[len("field.") :]] = value
        else:
            raise ValueError(f"unknown key {key}; a form's field is written field.{key}")
    if not url or not fields:
        raise ValueError("needs url, the form's http or https page, and at least one field.NAME")
    return url, fields


def _controls_by_form(page: Page) -> dict[Element, list[Element]]:
    """Browsers give a form all controls up to its end tag, also where it is not their ancestor."""
    if not re.search("(?i)<form", page.text if page.is_html else ""):
        return {}
    tree = parse_html(re.sub(r"(?i)</form(?=[\s>])", f"<{_END}></{_END}></form", page.text))
    by_id = {form.get("id"): form for form in tree.iter("form") if form.get("id")}
    controls: dict[Element, list[Element]] = {}
    opened = None
    for element in tree.iter("form", _END, *_CONTROLS):
        if next(element.iterancestors("template", "datalist"), None) is not None:
            continue
        if element.tag == _END:
            opened = None
        elif element.tag == "form":
            opened = element if opened is None else opened  # One inside another does not count.
        else:
            owner = by_id.get(element.get("form", "")) if "form" in element.attrib else opened
            if owner is not None:
                controls.setdefault(owner, []).append(element)
    return controls


def find_form(page: Page, names: set[str]) -> Form | None:
    """The form with all these fields. Of several, the smallest that is not for signing up."""
    forms = _controls_by_form(page).items()
    fitting = [form for form in forms if names <= {control.get("name") for control in form[1]}]
    return min(fitting, key=lambda form: (_is_sign_up(form[0]), len(form[1])), default=None)


def _is_sign_up(form: Element) -> bool:
    return any(_SIGN_UP.search(form.get(name, "")) for name in ("action", "id", "name", "class"))


def passwords_of(form: Form | None) -> set[str]:
    return (
        {each.get("name", "") for each in form[1] if _kind(each) == "password"} if form else set()
    )


def fill_in(page: Page, values: Mapping[str, str]) -> Submission:
    if not (found := find_form(page, set(values))):
        known = ", ".join(dict.fromkeys(page.select("form [name]::attr(name)"))) or "none"
        raise CrawlError(f"no form at {page.url} has {', '.join(values)}; its fields are: {known}")
    form, controls = found
    buttons = [control for control in controls if _kind(control) in ("submit", "image")]
    named = [each for each in buttons if values.get(each.get("name", "")) == each.get("value", "")]
    named = named or [each for each in buttons if each.get("name") in values]
    button = (named or buttons or [form])[0]

    labels = map(resolve_label, re.split(r"[\s,]+", form.get("accept-charset", "")))
    label = next(filter(None, labels), None)
    encoding = encoding_of(b"", f"text/html; charset={label}") if label else page.encoding
    encoding = "utf-8" if encoding.startswith(("utf", "replacement")) else encoding
    pairs, unplaced = [], dict(values)
    for control in controls:
        name = control.get("name", "")
        if control is button and _kind(control) == "image":
            pairs += [(f"{name}.{axis}".lstrip("."), "0") for axis in "xy"]
        elif name in values:
            pairs += [(name, unplaced.pop(name))] if name in unplaced else []
        elif name == "_charset_" and _kind(control) == "hidden":
            pairs.append((name, resolve_label(encoding) or encoding))
        elif name and not _is_disabled(control) and (control is button or control not in buttons):
            pairs += [(name, value) for value in _own_values(control)]

    target = (button.get("formaction") or form.get("action", "")).strip()
    action = resolve(target, page.base) if target else page.url
    if action is None:
        raise CrawlError(f"the form at {page.url} is sent by a script; use cookies_file")
    lines = ((name, re.sub("\r\n?|\n", "\r\n", value)) for name, value in pairs)
    encoded = [(name, value.encode(encoding, "xmlcharrefreplace")) for name, value in lines]
    query = urlencode(encoded, encoding=encoding, errors="xmlcharrefreplace")
    if button.get("formmethod", form.get("method", "")).lower() != "post":
        return Submission(f"{action.partition('?')[0]}?{query}")
    if "multipart" in button.get("formenctype", form.get("enctype", "")).lower():
        return Submission(action, *encode_multipart_formdata(encoded))
    return Submission(action, query.encode(), "application/x-www-form-urlencoded")


def _kind(control: Element) -> str:
    return control.get("type", "submit" if control.tag == "button" else "text").lower()


def _is_disabled(control: Element) -> bool:
    groups = control.iterancestors("fieldset", "optgroup")
    return any(each.get("disabled") is not None for each in (control, *groups))


def _own_values(control: Element) -> list[str]:
    if control.tag == "select":
        options = list(control.iter("option"))
        chosen = [option for option in options if option.get("selected") is not None]
        if control.get("multiple") is None:
            chosen = chosen[-1:] or [option for option in options if not _is_disabled(option)][:1]
        return [each.get("value", text_of(each)) for each in chosen if not _is_disabled(each)]
    if control.tag == "textarea":
        return [(control.text or "").removeprefix("\n")]
    if (kind := _kind(control)) in ("checkbox", "radio"):
        return [] if control.get("checked") is None else [control.get("value", "on")]
    label = "Submit" if (control.tag, kind) == ("input", "submit") else ""
    return [] if kind in ("button", "reset") else [control.get("value", label)]
