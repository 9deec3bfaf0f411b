"""What the HTML reports share. Whatever came from a page or a user goes through `escaped`."""

import html
import time
from collections.abc import Iterable
from pathlib import Path
from string import Template
from urllib.parse import unquote

from spider_base import VERSION
from spider_base.plugin import Config, Summary
from spider_base.text import printable


def escaped(value: object) -> str:
    return html.escape(printable(str(value)))


def readable(url: str) -> str:
    text = unquote(url)
    return escaped(url if "\ufffd" in text else text)


def fill(template: str, **values: str) -> str:
    return Template(Path(__file__).with_name(template).read_text("utf-8")).substitute(values)


def framed(config: Config, summary: Summary, title: str, remarks: Iterable[str], body: str) -> str:
    alerts = [summary.error, summary.ended_by and f"Cut short by {summary.ended_by}."]
    return fill(
        "frame.html",
        title=title,
        when=f"{time.strftime('%Y-%m-%d %H:%M %Z')} · {summary.seconds:.1f} s",
        seed=readable(config.seeds.describe()),
        remarks="".join(f'<p class="error">{escaped(each)}</p>' for each in alerts if each)
        + "".join(f"<p>{escaped(each)}</p>" for each in remarks),
        body=body,
        version=VERSION,
    )
