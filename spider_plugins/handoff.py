"""Turns callbacks on many threads into one iterator, with no buffer in between."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Handoff(Generic[Item]):
    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[tuple[Item, queue.SimpleQueue[bool]] | None]
        self._waiting = queue.SimpleQueue()

    def give(self, item: Item) -> bool:
        """Wait until the loop's body is done with the item. False if the loop was left before."""
        taken: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._waiting.put((item, taken))
        return taken.get()

    def take_all(self, produce: Callable[[], object], stop: Callable[[], None]) -> Iterator[Item]:
        """Run `produce` on a thread and yield what it gives. Its exception is raised here."""
        errors: list[BaseException] = []

        def run() -> None:
            try:
                produce()
            except BaseException as error:
                errors.append(error)
            finally:
                self._waiting.put(None)

        threading.Thread(target=run, daemon=True).start()
        ended = False
        try:
            while offer := self._waiting.get():
                try:
                    yield offer[0]
                except GeneratorExit:
                    stop()
                    raise
                finally:
                    offer[1].put(True)
            ended = True
        finally:
            if not ended:
                stop()
                # At the interpreter's exit the other threads are gone, and nothing would come.
                while threading.main_thread().is_alive() and (offer := self._waiting.get()):
                    offer[1].put(False)
        if errors:
            raise errors[0]
