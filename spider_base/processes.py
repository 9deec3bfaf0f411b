"""Starts one of our modules as a process of its own, for work that would hold the GIL.

It talks through its pipes, and ends when they do, so none outlives the crawl. multiprocessing would
import the user's script anew in each, or fork a process that has threads.
"""

import os
import subprocess
import sys
from contextlib import suppress

CORES = min(os.cpu_count() or 1, 4)  # The GIL lets no more be used.
Process = subprocess.Popen[bytes]


def start(file: str) -> Process:
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    command, pipe = [sys.executable, "-P", file], subprocess.PIPE
    return subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env, pipesize=2**20
    )


def end(process: Process) -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):
            pipe.close()
