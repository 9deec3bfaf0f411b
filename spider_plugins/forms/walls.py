"""Tells a redirect to a login page by its URL."""

import re

from spider_base.plugin import PERMANENT, Page

LOGIN_URL = re.compile(
    r"(?i)[/._=-](\w*log_?in|log-in|sign-?_?in|sso|authorize|authwall|oauth2?)(?![a-z])"
)
_SURELY = re.compile(r"(?i)\?|log.?in|sign.?in")  # A page may also have moved to /docs/sso/.


def leads_to_login(page: Page) -> bool:
    return is_way_to_login(page.url, page.location or "", is_for_good=page.status in PERMANENT)


def is_way_to_login(url: str, target: str, *, is_for_good: bool) -> bool:
    """Whether a redirect leads from an ordinary URL to one that is named like a login."""
    if not LOGIN_URL.search(target) or LOGIN_URL.search(url):
        return False
    return not is_for_good or bool(_SURELY.search(target))
