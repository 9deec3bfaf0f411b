"""Processes that take work such as the scan off a crawl that is short of CPU.

They only ever save time: a call that none of them takes or finishes is made by the caller. Each
ends when its pipes do, so none outlives the crawl. multiprocessing would import the user's script
anew in each, or fork a process that has threads.
"""

import atexit
import gc
import importlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sized
from contextlib import suppress
from typing import Any, TypeVar, cast

_Value = TypeVar("_Value")
_LARGEST_CALL = 4 * 2**20  # Bytes. A larger one would hold up the calls behind it.
_PIPE_SIZE = 2**20
_PATH = list(map(os.path.abspath, sys.path))  # Before the program can change its folder.


class _Process:
    """Answers come in the order of the calls, so each caller reads after the one before it."""

    def __init__(self, module: str) -> None:
        command, pipe = [sys.executable, "-P", __file__, *_PATH], subprocess.PIPE
        self.child: Any = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, pipesize=_PIPE_SIZE
        )
        self.callers: set[object] = set()
        self.is_ready = self._has_failed = False
        self._sending, self._last = threading.Lock(), threading.Lock()
        self._warm_up = threading.Thread(target=self._import, args=[module], daemon=True)
        self._warm_up.start()

    def _import(self, module: str) -> None:
        """That takes 50 ms, for which no page should wait."""
        self.is_ready = bool(self.call((_load, module)))

    def call(self, message: tuple[object, ...]) -> list[Any]:
        """The function's value, or nothing."""
        with (turn := threading.Lock()):
            self.callers.add(turn)
            try:
                with self._sending:
                    before, self._last = self._last, turn
                    pickle.dump(message, self.child.stdin)
                    self.child.stdin.flush()
                with before:
                    return [] if self._has_failed else pickle.load(self.child.stdout)
            except Exception:  # It has ended, or its answers are out of step from here on.
                self.is_ready, self._has_failed = False, True
                self.child.kill()
                return []
            finally:
                self.callers.remove(turn)

    def end(self) -> None:
        self.child.kill()
        self.child.wait()
        self._warm_up.join()
        for pipe in (self.child.stdin, self.child.stdout):
            with suppress(OSError):
                pipe.close()


_spares: list[_Process] = []


def start_spare(module: str) -> None:
    """A process that has imported this module by the time that a pool asks for it."""
    if not hasattr(sys, "frozen"):
        with suppress(OSError, RuntimeError):
            _spares.append(_Process(module))
            atexit.register(end_spare)


def end_spare() -> None:
    while _spares:
        _spares.pop().end()


class Pool:
    """Thread-safe. It begins with no process. At most `most_callers` threads wait for them."""

    def __init__(self, most_callers: int = 0) -> None:
        self._most_callers = 0 if hasattr(sys, "frozen") else most_callers  # It has no python.
        self.takes_all = False  # Also calls that let go of the GIL, which a thread makes as well.
        self._processes: list[_Process] = []
        self._taken = self._left = 0
        self._module = __name__  # That of the last function that found no process.

    @property
    def pids(self) -> list[int]:
        return [process.child.pid for process in self._processes]

    def call(
        self, function: Callable[..., _Value], content: Sized, *more: object, holds_gil: bool = True
    ) -> _Value:
        """`function(content, *more)`, here or in another process."""
        if not (holds_gil or self.takes_all):
            return function(content, *more)
        process = self._free() if len(content) <= _LARGEST_CALL else None
        if process and (answer := process.call((function, content, *more))):
            self._taken += 1
            return cast(_Value, answer[0])
        self._left, self._module = self._left + 1, function.__module__
        return function(content, *more)

    def _free(self) -> _Process | None:
        for process in self._processes:
            has_room = len(process.callers) * len(self._processes) < self._most_callers
            if has_room and process.is_ready:
                return process
        return None

    def is_short(self) -> bool:
        """Whether several calls since this was last asked, and a third of all, found no process."""
        taken, left, self._taken, self._left = self._taken, self._left, 0, 0
        is_settled = all(each.is_ready for each in self._processes)
        return left > max(taken / 2, 1) and is_settled and len(self._processes) < self._most_callers

    def take_spare(self) -> None:
        while _spares:
            self._processes.append(_spares.pop())

    def grow(self) -> None:
        try:
            self._processes.append(_Process(self._module))
        except (OSError, RuntimeError):  # The system allows no further process or thread.
            self._most_callers = 0

    def close(self) -> None:
        processes, self._processes = self._processes, []
        for process in processes:
            process.end()


def _load(module: str) -> None:
    importlib.import_module(module)


def _serve() -> None:
    while True:
        function, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = pickle.dumps([function(*arguments)])
        except BaseException:  # The caller meets it again, with its traceback.
            answer = pickle.dumps([])
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    sys.path[:] = sys.argv[1:]
    gc.set_threshold(20_000)
    _serve()
