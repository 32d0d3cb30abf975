"""Where evaluations run."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from echocast._base.waiting import submit_to
from echocast._fit.tuning.evaluation import Candidate, Outcome, evaluate
from echocast._fit.tuning.validation import Validation


@contextlib.contextmanager
def submitter(
    validation: Validation, executor: Executor | None, threads: int, at_once: int
) -> Iterator[Callable[[Candidate], Future[Outcome]]]:
    """Gives a function that starts an evaluation. Leaving cancels those that are not done."""
    futures: list[Future[Outcome]] = []
    cancelled, own = threading.Event(), ThreadPoolExecutor(threads, "echocast")
    # How many cores a worker of the caller's may use is not known.
    sharing = (max(threads // at_once, 1), cancelled) if executor is None else (1, None)

    def submit(candidate: Candidate) -> Future[Outcome]:
        futures.append(submit_to(executor or own, evaluate, validation, candidate, *sharing))
        return futures[-1]

    try:
        yield submit
    finally:
        cancelled.set()
        for future in futures:
            if not future.done():
                future.cancel()
        own.shutdown(wait=False)
