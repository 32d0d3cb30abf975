"""Where evaluations run, and how their progress is shown."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from echocast.tuning.evaluation import evaluate


@contextlib.contextmanager
def submitter(executor: Any, threads: int, at_once: int) -> Iterator[Callable[..., Any]]:
    """Gives a function that starts an evaluation. Leaving cancels those that are not done."""
    futures, cancelled, own = [], threading.Event(), None
    extra: tuple[Any, ...] = (1,)  # how many cores a stranger's worker may use is not known
    if executor is None:
        executor = own = ThreadPoolExecutor(threads, "echocast")
        extra = max(threads // at_once, 1), cancelled

    def submit(*arguments: Any) -> Any:
        futures.append(executor.submit(evaluate, *arguments, *extra))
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


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Gives show(done, total): a bar on a terminal or in a notebook, and nothing in a log."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not (hasattr(shell, "kernel") or (sys.stderr and sys.stderr.isatty())):
        yield lambda done, total: None
        return
    from tqdm import tqdm

    with tqdm(desc="Searching", unit=" evaluations", leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.refresh()

        yield show
