"""The future of an asynchronous run."""

import os
from collections.abc import Callable
from concurrent.futures import Future

from graphmill._types import Array, Error


class QueuedRun(Future[dict[str, Array]]):
    """In the child of a fork, where nothing would ever complete it, waiting for it raises."""

    def __init__(self) -> None:
        super().__init__()
        self._process = os.getpid()

    def make(self, run: Callable[[], dict[str, Array]]) -> None:
        if not self.set_running_or_notify_cancel():
            return
        try:
            results = run()
        except BaseException as error:
            self.set_exception(error)
        else:
            self.set_result(results)

    def result(self, timeout: float | None = None) -> dict[str, Array]:
        self._refuse_if_inherited()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._refuse_if_inherited()
        return super().exception(timeout)

    def _refuse_if_inherited(self) -> None:
        if self._process != os.getpid() and not self.done():
            raise Error(
                "this process was forked before the run had ended, and only its parent gets the results"
            )
