"""Tells a redirect to a login page by its URL."""

import re

from spider_base.plugin import (
    Page,
)

LOGIN_URL = re.compile(
    r"(?i)[/._=-](\w*log-?_?in|sign-?_?in|sso|authorize|authwall|oauth2?)(?![a-z])"
)


def leads_to_login(page: Page) -> bool:
    """Whether this is a redirect from an ordinary URL to one that is named like a login."""
    return bool(
        page.location and LOGIN_URL.search(page.location) and not LOGIN_URL.search(page.url)
    )
