"""Progress bars: on a terminal or in a notebook, and never in a log."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

_DELAY = 0.5  # seconds

Show = Callable[[int, int | None], None]


@contextlib.contextmanager
def progress_bar(title: str, unit: str, **style: Any) -> Iterator[Show]:
    """Gives show(done, total). The bar appears once the work has taken a moment."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not (hasattr(shell, "kernel") or (sys.stderr and sys.stderr.isatty())):
        yield lambda done, total: None
        return
    from tqdm import tqdm

    with tqdm(desc=title, unit=f" {unit}", leave=False, delay=_DELAY, miniters=1, **style) as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
