"""Turns callbacks on many threads into one iterator, with no buffer in between."""

import queue
import threading
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Fate(Enum):
    DONE = auto()
    BEGUN = auto()  # The loop was left in its body, by a break or an exception.
    UNSEEN = auto()


class Handoff(Generic[Item]):
    def __init__(self) -> None:
        self._waiting: queue.SimpleQueue[tuple[Item, queue.SimpleQueue[Fate]] | None]
        self._waiting = queue.SimpleQueue()
        self._is_closed = False

    def give(self, item: Item) -> Fate:
        """Wait until the loop's body is done with the item, or the loop is left."""
        fate: queue.SimpleQueue[Fate] = queue.SimpleQueue()
        self._waiting.put((item, fate))
        return Fate.UNSEEN if self._is_closed else fate.get()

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

        producer = threading.Thread(target=run, name="mini_spider", daemon=True)
        producer.start()
        offer = None
        try:
            while offer := self._waiting.get():
                yield offer[0]
                offer[1].put(Fate.DONE)
        except BaseException:
            stop()
            self._close(offer)
            # The garbage collector may close the iterator on one of the crawl's own threads. And at
            # the interpreter's exit, they are gone.
            is_ours = threading.current_thread().name == producer.name
            if not is_ours and threading.main_thread().is_alive():
                producer.join()
            raise
        if errors:
            raise errors[0]

    def _close(self, offer: tuple[Item, queue.SimpleQueue[Fate]] | None) -> None:
        self._is_closed = True
        if offer:
            offer[1].put(Fate.BEGUN)
        while not self._waiting.empty():
            if offer := self._waiting.get():
                offer[1].put(Fate.UNSEEN)
