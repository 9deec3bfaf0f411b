"""Real servers, each on a loopback port and in a folder of its own."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from loopback import wait_for

IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def program(name):
    folders = [os.environ["PATH"], "/usr/sbin", *glob.glob("/usr/lib/postgresql/*/bin")]
    path = shutil.which(name, path=os.pathsep.join(folders))
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    stop_signal = 15
    user = None

    def __init__(self):
        self.folder, self.port, self.process = Path(tempfile.mkdtemp()), free_port(), None
        self.folder.chmod(0o777)

    def __enter__(self):
        try:
            self.command = self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, *command):
        subprocess.run(command, check=True, capture_output=True, cwd=self.folder, user=self.user)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)),
                stdout=log,
                stderr=log,
                cwd=self.folder,
                user=self.user,
            )
        wait_for(lambda: self.process.poll() is not None or self.is_ready(), 60)
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)


class Redis(Server):
    def __init__(self, *options):
        super().__init__()
        self.options, self.url = options, f"redis://127.0.0.1:{self.port}/0"

    def prepare(self):
        listen = ["--bind", "127.0.0.1", "--port", self.port]
        return [program("redis-server"), *listen, "--save", "", *self.options]


class Postgres(Server):
    stop_signal = 2
    user = "nobody" if IS_ROOT else None

    def prepare(self):
        self.url = f"postgresql://spider@127.0.0.1:{self.port}/postgres"
        self.run(program("initdb"), "-D", "data", "-U", "spider", "-A", "trust", "-E", "UTF8", "-N")
        return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]

    def is_ready(self):
        probe = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(probe).returncode == 0


class MariaDB(Server):
    def prepare(self):
        self.url = f"mysql://root@127.0.0.1:{self.port}/test"
        options = ["--no-defaults", f"--datadir={self.folder}/data", *["--user=root"] * IS_ROOT]
        self.run(
            program("mariadb-install-db"), *options, "--auth-root-authentication-method=normal"
        )
        listen = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/s"]
        return [program("mariadbd"), *options, *listen]


class Mongo(Server):
    def prepare(self):
        self.url = f"mongodb://127.0.0.1:{self.port}/spider"
        listen = ["--bind_ip", "127.0.0.1", "--port", self.port, "--nounixsocket"]
        return [program("mongod"), "--dbpath", self.folder, *listen]


class Cache(Server):
    def __init__(self, origin):
        super().__init__()
        self.origin, self.url = origin, f"http://127.0.0.1:{self.port}/"


class Varnish(Cache):
    def prepare(self):
        backend = f"{self.origin.host}:{self.origin.port}"
        listen = ["-a", f"127.0.0.1:{self.port}", "-T", "none"]
        return [program("varnishd"), "-F", "-j", "none", "-n", self.folder, "-b", backend, *listen]


class NginxCache(Cache):
    zone = "proxy_cache_path cache keys_zone=pages:1m;"
    rules = "proxy_cache pages; add_header X-Cache-Status $upstream_cache_status;"

    def prepare(self):
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid pid; events {{}}
            http {{
                access_log off; {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                {self.zone}
                server {{ listen 127.0.0.1:{self.port}; location / {{
                    proxy_pass {self.origin.origin}; {self.rules}
                }} }}
            }}""")
        return [program("nginx"), "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


class NginxLimit(NginxCache):
    zone = "limit_req_zone $binary_remote_addr zone=all:1m rate=5r/s;"
    rules = "limit_req zone=all;"
