"""Waits for other threads and processes in a way that Ctrl-C can end, on Windows too."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")


def submit_to(executor: Any, work: Callable[..., Result], *arguments: object) -> Future[Result]:
    try:
        return executor.submit(work, *arguments)
    except RuntimeError as error:
        # Ctrl-C while the executor takes a lock surfaces as a RuntimeError on releasing it.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


def result_of(future: Future[Result]) -> Result:
    if sys.platform == "win32":  # where a wait without a timeout ignores signals
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.1):
            pass
    return future.result()


def interruptibly(work: Callable[[], Result]) -> Result:
    """Run `work` on a daemon thread, so that Ctrl-C ends the wait even during a LAPACK call."""
    result: Future[Result] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result_of(result)
