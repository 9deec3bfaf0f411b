"""An HTML form, filled in as a browser would send it."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlencode

from urllib3 import encode_multipart_formdata

from spider_base.errors import CrawlError
from spider_base.http.client import Request
from spider_base.page import Page
from spider_base.tree import Element, text_of
from spider_base.urls import resolve

_CONTROLS = "input", "select", "textarea", "button"
_LOGIN = re.compile(r"(?i)[/._-](\w*log-?_?in|sign-?_?in|sso|authorize|authwall|oauth2?)(?![a-z])")


def leads_to_login(page: Page) -> bool:
    """Whether this is a redirect from an ordinary URL to one that is named like a login."""
    return bool(page.location and _LOGIN.search(page.location) and not _LOGIN.search(page.url))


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


def _controls(page: Page, form: Element) -> list[Element]:
    # A form that a table closed early is empty in the tree, but browsers give it what follows.
    inside = list(form.iter(*_CONTROLS)) or [
        control for after in form.itersiblings() for control in after.iter(*_CONTROLS)
    ]
    own = form.get("id")
    return inside + [
        c for c in page.tree.iter(*_CONTROLS) if own and c.get("form") == own and c not in inside
    ]


def find_form(page: Page, names: set[str]) -> Element | None:
    """The form with all these fields. Of several, the smallest: a login, not a sign-up."""
    fields = {
        form: [c.get("name") for c in _controls(page, form)] for form in page.tree.iter("form")
    }
    sizes = {form: len(found) for form, found in fields.items() if names <= set(found)}
    return min(sizes, key=sizes.__getitem__, default=None)


def fill_in(page: Page, values: Mapping[str, str]) -> Submission:
    form = find_form(page, set(values))
    if form is None:
        known = ", ".join(dict.fromkeys(page.select("form [name]::attr(name)"))) or "none"
        raise CrawlError(f"no form at {page.url} has {', '.join(values)}; its fields are: {known}")
    pairs, unplaced, pressed = [], dict(values), False
    for control in _controls(page, form):
        name, default = control.get("name"), "submit" if control.tag == "button" else "text"
        kind = control.get("type", default).lower()
        if name in values:
            pairs += [(name, unplaced.pop(name))] if name in unplaced else []
        elif name and control.get("disabled") is None and not (kind == "submit" and pressed):
            pairs += [(name, value) for value in _own_values(control, kind)]
        pressed = pressed or kind == "submit"

    action = resolve(form.get("action", ""), page.base) if form.get("action") else page.url
    if action is None:
        raise CrawlError(f"the form at {page.url} is sent by a script; use cookies_file")
    encoding = "utf-8" if page.encoding.startswith("utf") else page.encoding
    encoded = [(name, value.encode(encoding, "xmlcharrefreplace")) for name, value in pairs]
    query = urlencode(encoded, encoding=encoding)
    if form.get("method", "").lower() != "post":
        return Submission(f"{action.partition('?')[0]}?{query}")
    if "multipart" in form.get("enctype", "").lower():
        return Submission(action, *encode_multipart_formdata(encoded))
    return Submission(action, query.encode(), "application/x-www-form-urlencoded")


def _own_values(control: Element, kind: str) -> list[str]:
    if control.tag == "select":
        options = list(control.iter("option"))
        chosen = [option for option in options if option.get("selected") is not None]
        chosen = chosen or options[: control.get("multiple") is None]
        return [option.get("value", text_of(option)) for option in chosen]
    if control.tag == "textarea":
        return [control.text or ""]
    if kind in ("checkbox", "radio"):
        return [] if control.get("checked") is None else [control.get("value", "on")]
    return [] if kind in ("button", "reset", "file", "image") else [control.get("value", "")]
