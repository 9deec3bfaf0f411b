"""What a page tells robots, in its X-Robots-Tag headers and <meta> tags."""

import re
from collections.abc import Iterable


def product_token(user_agent: str) -> str:
    """The name by which rules address a crawler."""
    return re.split(r"[^\w-]", user_agent, maxsplit=1)[0].lower()


def says_nofollow(directives: Iterable[str], user_agent: str) -> bool:
    for directive in directives:
        agent = "robots"
        for part in directive.lower().split(","):
            name, colon, rest = (each.strip() for each in part.partition(":"))
            if colon and name.startswith(("max-", "unavailable")):
                continue
            agent, words = (name, rest) if colon else (agent, name)
            is_for_us = agent in ("robots", product_token(user_agent))
            if is_for_us and {"nofollow", "none"} & set(words.split()):
                return True
    return False
