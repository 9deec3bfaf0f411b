"""The Accept header that a browser sends. Servers choose a format by it, and caches key on it."""

from spider_base.plugin import Request, Role

# Chromium 156's.
_IMAGES = "image/jxl,image/avif,image/webp,image/apng"
_PAGE = (
    f"text/html,application/xhtml+xml,application/xml;q=0.9,{_IMAGES},"
    "*/*;q=0.8,application/signed-exchange;v=b3;q=0.7"
)
_BY_ROLE = {
    Role.IMAGE: f"{_IMAGES},image/svg+xml,image/*,*/*;q=0.8",
    Role.STYLE: "text/css,*/*;q=0.1",
    Role.FRAME: _PAGE,
    Role.ANY_ASSET | Role.SITEMAP: "*/*",
}


def ask_as_browser(request: Request) -> None:
    """It goes by what loads the URL, as its ending tells a browser nothing."""
    if request.is_task and request.headers["Accept"] == "*/*":
        role = request.task.role
        request.headers["Accept"] = next((v for k, v in _BY_ROLE.items() if role & k), _PAGE)
