"""Tells a redirect to a login page by its URL."""

import re

from spider_base.plugin import PERMANENT, Page

LOGIN_URL = re.compile(
    r"(?i)[/._=-](\w*log_?in|log-in|sign-?_?in|sso|authorize|authwall|oauth2?)(?![a-z])"
)
_SURELY = re.compile(r"(?i)\?|log.?in|sign.?in")  # A page may also have moved to /docs/sso/.


def leads_to_login(page: Page) -> bool:
    """Whether this is a redirect from an ordinary URL to one that is named like a login."""
    if not (page.location and LOGIN_URL.search(page.location)) or LOGIN_URL.search(page.url):
        return False
    return page.status not in PERMANENT or bool(_SURELY.search(page.location))
