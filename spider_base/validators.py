"""When a saved body may stand in for a new one, and what a 304 leaves out (RFC 9111)."""

from collections.abc import Iterable

from spider_base.config.settings import Config
from spider_base.page import Page
from spider_base.text import checksum, read_lines
from spider_base.values import Result

_ASKED, _HEADERS = "_asked", "_headers"  # Notes.
_ALWAYS = "accept-language"  # Many servers vary on it without saying so.


class Validators:
    """`stores` are the kinds of store beside the files. Those keep a response's headers too."""

    def __init__(self, config: Config, stores: list[str]) -> None:
        self._stores, self._secrets = stores, config.secrets()
        # Cookies differ in each run, so whose they are stands for them.
        fields = config.sections.get("login", {}).values()
        user = [value for value in fields if not any(each in value for each in self._secrets)]
        user += read_lines(config.cookies_file) if config.cookies_file else []
        self._user = checksum(" ".join(user))

    def _asked(self, page: Page, names: Iterable[str]) -> dict[str, int]:
        headers = page.request.headers
        return {n: self._user if n == "cookie" else checksum(headers.get(n, "")) for n in names}

    def fits(self, page: Page, saved: Result) -> bool:
        notes = saved.notes
        asked = {_ALWAYS: 0} | notes.get(_ASKED, {})
        has_headers = not self._stores or notes.get(_HEADERS, [None])[0] == self._stores
        return has_headers and "*" not in asked and asked == self._asked(page, asked)

    def note(self, page: Page) -> None:
        """For a page that is about to be saved. After a 304, it gets its other headers back."""
        names = {name.strip() for name in page.headers.get("vary", "").lower().split(",")}
        if page.not_modified and page.previous:
            notes = page.previous.notes
            names |= notes.get(_ASKED, {}).keys()
            fresh = {name.lower() for name in page.headers}
            for name, value in notes.get(_HEADERS, [None, ()])[1]:
                if name.lower() not in fresh:
                    page.headers.add(name, value)
        names -= {"", "accept-encoding", "referer"}
        if page.is_seed and "set-cookie" in page.headers:
            names.add("*")  # Its 304 might come without the cookie that the other pages go by.
        if names or _ALWAYS in page.request.headers:
            page.notes[_ASKED] = self._asked(page, sorted({*names, _ALWAYS}))
        if self._stores:
            page.notes[_HEADERS] = self._stores, page.stored_headers(self._secrets)
