"""Runs one function on many series: on threads, or on the caller's executor."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from echocast import checks
from echocast.progress import progress_bar
from echocast.waiting import result_of, submit_to

# On fewer rows than this a fit is mostly Python, and threads would only wait for each other.
_ROWS_FOR_THREADS = 500


def run_all(
    work: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], executor: Any, threads: int
) -> list[Any]:
    """work(*job) for each job, whose first item is its rows. A lone job gets a parallel `map`."""
    executor = checks.executor(executor)
    is_worthwhile = sum(len(job[0]) for job in jobs) >= _ROWS_FOR_THREADS * len(jobs)
    pool, futures, results = ThreadPoolExecutor(threads, "echocast"), [], []
    try:
        if executor is None and len(jobs) == 1 and is_worthwhile:
            return [work(*jobs[0], pool.map)]
        if runner := executor or (threads > 1 and is_worthwhile and pool):
            futures = [submit_to(runner, work, *job) for job in jobs]
        with progress_bar("Fitting", "series") as show:
            for at, job in enumerate(jobs):
                results.append(result_of(futures[at]) if futures else work(*job))
                show(at + 1, len(jobs))
        return results
    finally:
        for future in futures[len(results) :]:
            future.cancel()
        pool.shutdown(wait=False, cancel_futures=True)
