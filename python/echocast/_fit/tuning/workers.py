"""Where evaluations run."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from echocast._base.waiting import submit_to
from echocast._fit.tuning.evaluation import evaluate


@contextlib.contextmanager
def submitter(executor: Any, threads: int, at_once: int) -> Iterator[Callable[..., Any]]:
    """Gives a function that starts an evaluation. Leaving cancels those that are not done."""
    futures, cancelled, own = [], threading.Event(), None
    extra: tuple[Any, ...] = (1,)  # how many cores a stranger's worker may use is not known
    if executor is None:
        executor = own = ThreadPoolExecutor(threads, "echocast")
        extra = max(threads // at_once, 1), cancelled

    def submit(*arguments: Any) -> Any:
        futures.append(submit_to(executor, evaluate, *arguments, *extra))
        return futures[-1]

    try:
        yield submit
    finally:
        cancelled.set()
        for future in futures:
            if not future.done():
                future.cancel()
        if own:
            own.shutdown(wait=False)
