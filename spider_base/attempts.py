"""A page whose task is over -> its result, and what the table needs to plan the next request."""

import re

from spider_base.errors import PageError
from spider_base.messages import PERMANENT, REDIRECTS, Request, retry_after
from spider_base.page import Page
from spider_base.reasons import NOT_SENT, Reason, status_text
from spider_base.text import printable
from spider_base.values import NO_LINKS, Attempt, Change, Links, Outcome, Result, Sign

_BAD = Sign.FAILURE, Sign.REFUSAL


def fault_of(page: Page) -> PageError | None:
    """What is wrong with an answer that brings no page."""
    if page.location:
        return None
    if page.status == 429 or (page.status == 503 and retry_after(page.headers)):
        return PageError(status_text(page.status), Outcome.UNVERIFIED)
    if page.status not in REDIRECTS:
        return PageError(status_text(page.status))
    if re.match(r"(?i)(?!https?:)[a-z][a-z\d+.-]*:", page.headers.get("location", "")):
        return PageError(Reason.OTHER_SCHEME, Outcome.SKIPPED)
    return PageError(Reason.NO_LOCATION)


def attempt_of(page: Page, links: Links, notes: str | None = None) -> Attempt:
    failure = page.failure
    result = _failed(page, failure) if failure else _succeeded(page)
    retryable = result.is_retryable
    wait = retry_after(page.headers) if retryable or page.status == 403 else 0
    sign = Sign.GOOD if not failure else _sign_of(result, wait, page)
    if failure:  # If the fault may pass, the pages behind this one may well be fine.
        links = page.previous.links if sign in _BAD and page.previous else NO_LINKS
    if failure and not _may_repeat(page.request, result):
        retryable, wait, sign = False, 0, Sign.NONE
    if last := page.last_round:
        links = last.links.union(links)
        result = max(last, result, key=_severity)._replace(task=page.task)
    return Attempt(
        result._replace(packed_notes=notes, packed_links=links.pack()),
        links,
        page.sent,
        sign,
        retryable,
        wait,
        page.waited,
        can_witness=not failure and page.status < 300 and page.request.method == "GET",
        set_cookie=bool(page.location and "set-cookie" in page.headers),
        again=page.again,
        is_postponed=page.is_postponed,
        discard=bool(page.again and failure and failure.outcome is Outcome.SKIPPED),
    )


def _may_repeat(request: Request, result: Result) -> bool:
    """A POST may have had its effect, unless it never left or the server has turned it down."""
    if request.retry is not None:
        return request.retry
    is_unseen = result.cause in NOT_SENT or result.is_refused or result.status in (403, 408, 503)
    return is_unseen or request.method not in ("POST", "PATCH")


def _sign_of(result: Result, wait: float, page: Page) -> Sign:
    if result.is_refused or wait:
        return Sign.REFUSAL
    if page.is_postponed or (page.again and result.outcome is Outcome.SKIPPED):
        return Sign.NONE
    if result.is_retryable or result.has_no_response or result.status == 403:
        return Sign.FAILURE
    return Sign.GOOD if result.status else Sign.NONE


def _was_there(page: Page) -> bool:
    return bool(page.previous and page.previous.change not in (None, Change.GONE))


def _change_of(page: Page) -> Change:
    if not (page.previous and _was_there(page)):
        return Change.NEW
    if page.previous.sha256 == page.sha256 and page.reads_the_same is not False:
        return Change.UNCHANGED
    return Change.TOUCHED if page.reads_the_same else Change.CHANGED


def _succeeded(page: Page) -> Result:
    headers, path, change = page.headers, page.path, None
    if page.is_saved:
        change = _change_of(page)
    elif page.status in PERMANENT and _was_there(page):
        change = Change.MOVED
    doubt = page.code_error or (page.doubt and printable(page.doubt))
    outcome = Outcome.REDIRECT if page.location else Outcome.OK
    return Result(
        page.task,
        Outcome.UNVERIFIED if doubt else outcome,
        doubt,
        page.status or None,
        page.content_type or None,
        page.size,
        page.sha256,
        round(page.elapsed, 4),
        path,
        change,
        page.location,
        etag=headers.get("etag") if path else None,
        modified=headers.get("last-modified") if path else None,
    )


def _failed(page: Page, error: PageError) -> Result:
    """It has a path if it is on disk though another store refused it, or was saved before."""
    gone = _was_there(page) and page.status in (404, 410)
    return Result(
        page.task,
        error.outcome,
        printable(error.reason),
        page.status or None,
        elapsed=round(page.elapsed, 4) or None,
        path=page.path or (page.previous.path if page.previous else None),
        change=Change.GONE if gone else None,
    )


def _severity(result: Result) -> int:
    """Of a URL's rounds the first stands, unless a later one fails worse."""
    return (result.outcome in (Outcome.BROKEN, Outcome.UNVERIFIED)) + result.is_failure
