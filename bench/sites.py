"""The sites that the benchmark crawls, behind one nginx on loopback."""

import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_GIVEN_PORTS: set[int] = set()
WORK = Path(__file__).resolve().parent / ".work"
MANUALS = {
    "postgresql": ("postgresql-doc-15", "postgresql-doc-15/html"),
    "python": ("python3.11-doc", "python3.11/html"),
    "jdk": ("openjdk-17-doc", "openjdk-17-jre-headless/api"),
    "handbook": ("debian-handbook", "debian-handbook/html"),
    "git": ("git-doc", "git-doc"),
}
CERTIFICATE = WORK / "cert.pem"
_FILLER = "<p>Some words that a page would have, to give it a little weight.</p>" * 12


def manual(name: str) -> Path:
    """A manual's folder, from Debian's package."""
    package, folder = MANUALS[name]
    root = WORK / package
    if not root.exists():
        WORK.mkdir(exist_ok=True)
        subprocess.run(["apt-get", "download", package], cwd=WORK, check=True, capture_output=True)
        archive = next(WORK.glob(f"{package}_*.deb"))
        subprocess.run(["dpkg", "-x", archive, root], check=True)
        archive.unlink()
    return root / "usr/share/doc" / folder


def free_port() -> int:
    """A port that is not in use, and was not given out before."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _GIVEN_PORTS:
            _GIVEN_PORTS.add(port)
            return port


@contextmanager
def running(command: list[str | Path], port: int) -> Iterator[None]:
    """A server, from when it listens until the block ends."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                if server.poll() is not None:
                    raise RuntimeError(f"{command[0]} did not start")
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def _generated(digits: int, fan: int) -> str:
    """A tree of pages: /p/1.html links to /p/10.html, /p/11.html and so on."""
    menu = '<a href="/">Home</a>' + "".join(f'<a href="/p/{n}.html">Part</a>' for n in range(fan))
    children = "".join(f'<a href="/p/${{n}}{n}.html">Page {n}</a>' for n in range(fan))
    return f"""
        location = / {{ return 200 '{menu}'; }}
        location ~ "^/p/(?<n>\\d{{1,{max(digits - 1, 1)}}})\\.html" {{
            return 200 '<h1>$n</h1>{menu}{children * (digits > 1)}{_FILLER}';
        }}
        location /p/ {{ return 200 '<h1>$uri</h1>{menu}{_FILLER}'; }}"""


def _app(pages: int) -> str:
    """Each page is the same shell, which a bundle of 250 KB fills from a JSON file."""
    root = WORK / f"app{pages}"
    (root / "data").mkdir(parents=True, exist_ok=True)
    shell = '<title>App</title><div id="root"></div><script type="module" src="/app.js"></script>'
    (root / "index.html").write_text("<!doctype html>" + shell)
    code = [
        f'function f{n}(a) {{ return a * {n} + "more text" }} self.g = f{n}' for n in range(4100)
    ]
    code += [
        "const page = await (await fetch(`/data/${location.pathname.slice(3) || 0}.json`)).json()",
        'const links = page.links.map(n => `<a href="/p/${n}">Page ${n}</a>`).join(" ")',
        "root.innerHTML = `<h1>${page.title}</h1>${page.text}${links}`",
    ]
    (root / "app.js").write_text(";\n".join(code))
    for n in range(pages):
        links = list(range(pages)[10 * n + 1 : 10 * n + 11])
        page = {"title": f"Drawn page {n}", "text": _FILLER, "links": links}
        (root / f"data/{n}.json").write_text(json.dumps(page))
    return f"root {root}; try_files $uri /index.html; access_log app.log;"


@contextmanager
def nginx() -> Iterator[dict[str, str]]:
    """Gives each site's URL by name."""
    servers = {name: f"root {manual(name)};" for name in MANUALS}
    if not CERTIFICATE.exists():
        command = (
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -days 3650"
        )
        command += " -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(command.split(), cwd=WORK, check=True, capture_output=True)
    servers["https"] = (
        servers["python"] + "gzip on; ssl_certificate cert.pem; ssl_certificate_key key.pem;"
    )
    servers["slow"] = f"""{servers["postgresql"]}
        location / {{ echo_sleep 0.05; echo_exec @file; }} location @file {{ }}"""
    servers |= {f"tree{digits}": _generated(digits, 10) for digits in (4, 5, 6)}
    for status in (503, 429):
        limit = f"limit_req zone=z{status}; limit_req_status {status}; access_log {status}.log;"
        servers[f"limit{status}"] = servers["postgresql"] + limit
    servers |= {"hosts20": _generated(1, 19), "hosts10": _generated(1, 9)}
    servers |= {f"app{pages}": _app(pages) for pages in (100, 1000)}
    ports = {name: free_port() for name in servers}
    blocks = []
    for name, body in servers.items():
        # The sites of many hosts answer on all of 127.0.0.0/8, and to nothing else.
        address = ports[name] if name.startswith("hosts") else f"127.0.0.1:{ports[name]}"
        listen = f"listen {address} backlog=1024{' ssl' * (name == 'https')};"
        blocks.append(f"server {{ {listen} allow 127.0.0.0/8; deny all; {body} }}")
    (WORK / "nginx.conf").write_text(f"""
        load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
        daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4000; }}
        http {{
            include /etc/nginx/mime.types; default_type text/html; sendfile on; access_log off;
            keepalive_requests 1000000; log_not_found off; root /nonexistent;
            limit_req_zone $binary_remote_addr zone=z503:1m rate=5r/s;
            limit_req_zone $binary_remote_addr zone=z429:1m rate=5r/s;
            {" ".join(blocks)}
        }}""")
    with running(["nginx", "-p", WORK, "-c", "nginx.conf", "-e", "nginx.log"], ports["jdk"]):
        yield {
            name: f"{'https' if name == 'https' else 'http'}://127.0.0.1:{port}/"
            for name, port in ports.items()
        }
