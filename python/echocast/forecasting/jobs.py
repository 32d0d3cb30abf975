"""Fits many series a part at a time: on threads, or on the caller's executor."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

from echocast._base import checks
from echocast._base.progress import progress_bar
from echocast._base.waiting import result_of, submit_to
from echocast.forecasting.models.tasks import Task

# A part of so many rows takes a fraction of a second, so Ctrl-C need not wait for long.
_ROWS_A_PART, _ROWS_TO_SEND = 10_000, 100_000
# On fewer rows than this, starting a thread costs more than it gains.
_ROWS_FOR_THREADS = 400

Result = TypeVar("Result")


class Threads(int):
    """In place of an executor: so many threads, for one call."""


Runner = Executor | Threads


class Workers(NamedTuple):
    executor: Executor | None
    threads: int

    @classmethod
    def of(cls, runner: Runner | None, threads: int) -> Self:
        if isinstance(runner, Threads):
            return cls(None, runner)
        checks.executor(runner)
        return cls(runner, threads)

    def run(
        self, work: Callable[..., Result], tasks: Sequence[Task], *more: object
    ) -> list[Result]:
        """work(tasks, *more, threads) for each part."""
        parts = self._parts(tasks)
        if self.executor is None and len(parts) == 1:
            is_long = len(tasks[0].values) >= _ROWS_FOR_THREADS
            return [work(tasks, *more, self.threads if is_long else 1)]
        # While one thread is in the kernels, another prepares its part.
        pool, futures, results = ThreadPoolExecutor(self.threads, "echocast"), [], []
        try:
            for part in parts:
                futures.append(submit_to(self.executor or pool, work, tasks[part], *more, 1))
            with progress_bar("Fitting", "series") as show:
                for part, future in zip(parts, futures, strict=True):
                    results.append(result_of(future))
                    show(part.stop, len(tasks))
            return results
        finally:
            for future in futures:
                if not future.done():
                    future.cancel()
            pool.shutdown(wait=False, cancel_futures=True)

    def on_threads(self, work: Callable[..., list[Result]], tasks: Sequence[Task]) -> list[Result]:
        """The lists that the parts give, joined. No executor is used."""
        parts = Workers(None, self.threads).run(work, tasks)
        return [result for part in parts for result in part]

    def _parts(self, tasks: Sequence[Task]) -> list[slice]:
        ends = list(itertools.accumulate(len(task.values) for task in tasks))
        if self.executor is None:
            size = max(min(ends[-1] // (4 * self.threads), _ROWS_A_PART), _ROWS_FOR_THREADS)
        else:
            size = max(min(ends[-1] // 64, _ROWS_TO_SEND), _ROWS_FOR_THREADS)
        edges = [
            at for at in range(1, len(ends)) if (ends[at] - 1) // size > (ends[at - 1] - 1) // size
        ]
        return [slice(*pair) for pair in itertools.pairwise([0, *edges, len(ends)])]
