"""Waits for other threads and processes in a way that Ctrl-C can end, on Windows too."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


def submit_to(executor: Any, work: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return executor.submit(work, *arguments)
    except RuntimeError as error:
        # Ctrl-C inside the executor's own locks comes out as their failure to be released.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


def result_of(future: Any) -> Any:
    if sys.platform == "win32":  # where a wait without a timeout ignores signals
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.1):
            pass
    return future.result()


def interruptibly(work: Callable[[], Any]) -> Any:
    """LAPACK does not look for Ctrl-C, so it runs on a thread that can be left behind."""
    result: Future[Any] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result_of(result)
