"""Why a URL gave no page. The wording is here and nowhere else, and code compares the values.

Results are stored with their reason as text, so a wording is part of the stored formats.
"""

import http
from enum import StrEnum
from functools import lru_cache


class Reason(StrEnum):
    """One that ends in a space is followed by a detail: `Reason.NO_CONNECTION + "timed out"`."""

    # It was not asked for.
    OUT_OF_SCOPE = "out of scope"
    TOO_DEEP = "beyond max_depth"
    IGNORED = "ignore_urls"
    ACTION_LINK = "action_links"
    NOT_FOLLOWED = "follow_url"
    VIEW = "skip_views: another view of a page"
    FOR_MACHINES = "skip_views: a link for machines"
    TOOL = "skip_views: a tool such as edit, history or login"
    NOT_A_TARGET = "target_url"
    NOFOLLOW = "nofollow"
    DROPPED = "dropped by a plug-in"
    TRAP = "trap: the URL keeps growing"
    NESTED_TOO_DEEPLY = "assets nested too deeply"
    DISALLOWED = "disallowed by robots.txt"
    ROBOTS_FAILED = "robots.txt answered "
    NOT_REACHED = "not reached: "
    GUARDED_LOOPBACK = "a loopback address, and no seed is on one"
    GUARDED_PRIVATE = "a private address, and no seed is on one"
    GUARDED_LINK_LOCAL = "a link-local address, and no seed is on one"
    BAD_HEADER = "a request header holds a line break"
    BAD_PROXY = "the proxy in the environment is not an http or https URL"

    # There was no answer.
    NO_SUCH_HOST = "host name not found (DNS)"
    NO_NAME_SERVER = "no answer from the name server (DNS)"
    NO_CONNECTION = "cannot connect: "
    NO_PROXY = "cannot connect to the proxy: "
    PROXY_FAILED = "the proxy failed: "
    NO_ISSUER = "bad certificate: unable to get local issuer certificate; "
    BAD_CERTIFICATE = "bad certificate: "
    OLD_TLS = "TLS failed, perhaps for an old cipher or key: "
    TLS_FAILED = "TLS failed: "
    HUNG_UP = "connection closed without an answer"
    TIMED_OUT = "timed out"
    REQUEST_FAILED = "the request failed: "

    # The answer was of no use.
    NOT_HTTP = "the answer is not HTTP"
    HEAD_TOO_LARGE = "the headers are larger than 256 KB"
    TWO_LENGTHS = "the answer gives two lengths"
    CUT_OFF = "the answer was cut off"
    DAMAGED = "the compressed body is damaged"
    NO_CONTENT = "the answer runs on without any content"
    TOO_SLOW = "too slow: under 1 KB/s"
    LIVE_STREAM = "a live stream, which has no end"
    TOO_LARGE = "larger than max_file_size"
    MARKUP_TOO_LARGE = "HTML, CSS or a sitemap larger than 64 MB"
    CHALLENGE = "a bot wall"
    NOTICE = "the same new body as many other URLs"
    NO_LOCATION = "a redirect without a usable Location"
    OTHER_SCHEME = "redirects to a URL that is not http or https"
    REDIRECT_LOOP = "redirect loop"
    TOO_MANY_REDIRECTS = "too many redirects"

    # The fault is on our side.
    PLUGIN_ERROR = "plug-in error: "
    OWN_ERROR = "a bug in mini_spider: "


# Another attempt may go better.
RETRYABLE = {
    Reason.NO_SUCH_HOST,
    Reason.NO_NAME_SERVER,
    Reason.NO_CONNECTION,
    Reason.NO_PROXY,
    Reason.PROXY_FAILED,
    Reason.HUNG_UP,
    Reason.TIMED_OUT,
    Reason.CUT_OFF,
    Reason.DAMAGED,
    Reason.TOO_SLOW,
}
# These say something of the host, and not only of the URL.
NO_RESPONSE = {Reason.NO_ISSUER, Reason.BAD_CERTIFICATE, Reason.OLD_TLS, Reason.TLS_FAILED}
NO_RESPONSE |= RETRYABLE
# The request has not left.
NOT_SENT = NO_RESPONSE - {
    Reason.HUNG_UP,
    Reason.TIMED_OUT,
    Reason.CUT_OFF,
    Reason.DAMAGED,
    Reason.TOO_SLOW,
}
CODE_ERRORS = {Reason.PLUGIN_ERROR, Reason.OWN_ERROR}


@lru_cache(maxsize=1024)
def cause_of(text: str) -> Reason | None:
    """The value behind a stored reason. A status or a plug-in's own words have none."""
    fits = (each for each in Reason if text == each or (each[-1] == " " and text.startswith(each)))
    return next(fits, None)


_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


def status_text(status: int) -> str:
    return f"{status} {_PHRASES.get(status, '')}".strip()
