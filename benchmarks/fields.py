"""Spatial fields: how far forecasts hold, how long runs behave, and the speed beside the peers."""

import functools
import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import field_peers
import numpy as np
from echocast import EchoStateNetwork
from echocast.dynamics import kuramoto_sivashinsky, kuramoto_sivashinsky_2d, lorenz96, valid_time
from field_peers import Layout
from speed import MICROSECONDS
from timing import Table, Timed, race, seconds, sized

ROWS, TEST_ROWS, STARTS, THRESHOLD = 20_000, 10_000, 20, 0.5


@dataclass(frozen=True)
class System:
    name: str
    make: Callable[..., np.ndarray]  # from the number of rows, dt and a seed
    dt: float
    exponent: float  # the largest Lyapunov exponent


def _lorenz96(sites: int, forcing: float, dt: float, exponent: float) -> System:
    make = functools.partial(lorenz96, sites=sites, forcing=forcing)
    return System(f"Lorenz 96, {sites} sites, F = {forcing}, dt {dt}", make, dt, exponent)


def _flame(length: float, sites: int, exponent: float) -> System:
    make = functools.partial(kuramoto_sivashinsky, length=length, sites=sites)
    return System(f"Kuramoto-Sivashinsky, L = {length}, {sites} sites", make, 0.25, exponent)


LORENZ, FLAME = _lorenz96(40, 10, 0.01, 2.27), _flame(200, 512, 0.094)
CHOSEN = {
    LORENZ: {"patch_size": 1, "halo": 6, "N_units": 1500},
    FLAME: {"patch_size": 8, "halo": 14, "N_units": 1200},
}


def _trained(rows: np.ndarray, keywords: dict[str, Any]) -> tuple[EchoStateNetwork, float, float]:
    esn = EchoStateNetwork(**keywords)
    took = seconds(lambda: esn.train(rows))
    return esn, took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def _report(system: System, keywords: dict[str, Any], target: float) -> EchoStateNetwork:
    """Trains in a new process, whose peak memory includes the data."""
    data = system.make(ROWS + TEST_ROWS, system.dt)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        job = pool.submit(_trained, data[:ROWS], keywords | {"dt": system.dt})
        esn, took, gigabytes = job.result()
    step = system.dt * system.exponent
    steps = round(18 / step)
    starts = np.linspace(ROWS + 100, len(data) - steps, STARTS, dtype=int)
    forecasts = esn.forecast(steps, [data[at - 100 : at] for at in starts])
    truths = np.array([data[at : at + steps] for at in starts])
    times = valid_time(forecasts, truths, step, THRESHOLD, data.std())
    print(
        f"{system.name}: {times.mean():.2f} Lyapunov times (target {target}; least "
        f"{times.min():.1f}), trained in {took:.0f} s and {gigabytes:.2f} GB\n"
        f"  {esn.training_summary()}",
        flush=True,
    )
    return esn


def _power(rows: np.ndarray) -> np.ndarray:
    """At each wavenumber but 0, summed over the rows."""
    return np.square(np.abs(np.fft.rfft(rows)[:, 1:])).sum(axis=0)


def _long_run(system: System, esn: EchoStateNetwork, steps: int = 1_000_000) -> None:
    """Against the equations from another seed, wherever the power is a tenth of its peak."""
    stream, every = esn.stream(), 20
    made = sum(_power(chunk) for chunk in stream.chunks(steps, every=every)) / (steps // every)
    truth = system.make(steps // every // 2, system.dt * every, seed=1)
    wanted = _power(truth) / len(truth)
    energetic = wanted >= wanted.max() / 10
    worst = np.abs(made / wanted - 1)[energetic].max()
    print(
        f"  {steps:,} steps: {stream.health()}; the power at {energetic.sum()} wavenumbers is "
        f"within {worst:.1%} (target 10%)",
        flush=True,
    )


def horizons() -> None:
    print("\n### Fields with a given layout and size (targets: 300 s, 2 GB)\n")
    for system, target in (LORENZ, 9), (FLAME, 7.5):
        _long_run(system, _report(system, CHOSEN[system], target))


def defaults() -> None:
    print("\n### Fields with no setting but dt (target: 60 s)\n")
    for system in (
        _lorenz96(52, 8, 0.02, 1.7),
        _lorenz96(101, 10, 0.01, 2.3),
        _flame(60, 192, 0.088),
        _flame(100, 128, 0.092),
    ):
        _report(system, {}, 3)


def plane() -> None:
    print("\n### A field in two dimensions\n")
    system = System("Kuramoto-Sivashinsky, 32 × 32 sites", kuramoto_sivashinsky_2d, 0.25, 0.16)
    esn = _report(system, {"grid_shape": (32, 32)}, 3)
    print(f"  Its own largest exponent: {esn.lyapunov_exponents(1, 20_000)[0]:.3f}")


def _dgemm_rate() -> float:
    matrix = np.random.default_rng(0).random((3000, 3000))
    return 2 * 3000**3 / race({"": (lambda: matrix @ matrix, 1)})[""]


def speeds() -> None:
    """The work counted against dgemm is that of the matrix products alone, without tanh or W."""
    peers, peak = field_peers.present(), _dgemm_rate()
    names = [peer.name for peer in peers]
    print(f"\ndgemm: {peak / 1e9:.0f} GFLOP/s (target: a ratio of 3, or 70% of that)")
    cases = [(LORENZ, Layout(40, 1, 6, 1500, 0.5)), (FLAME, Layout(512, 8, 14, 1200, 0.5))]
    cases.append((_flame(60, 96, 0.088), Layout(96, 4, 6, 300, 0.5)))
    rows = {layout: system.make(2000, system.dt) for system, layout in cases}

    def fit(layout: Layout, tikh: float = field_peers.TIKH) -> EchoStateNetwork:
        given = {"rho": layout.rho, "sigma_in": layout.sigma_in, "tikh": tikh, "noise": 0.01}
        sizes = {"N_units": layout.units, "patch_size": layout.patch, "halo": layout.halo}
        return EchoStateNetwork(**sizes, **given).train(rows[layout])

    def add(
        table: Table, layout: Layout, ours: Timed, theirs: dict[str, Timed], work: float
    ) -> None:
        name = (
            f"{layout.sites} sites, patch {layout.patch}, halo {layout.halo}, {layout.units} units"
        )
        share = work / race({"": ours})[""] / peak
        table.add(f"{name}: {share:.0%} of dgemm", {"echocast": ours} | theirs)

    table = Table("Closed loop of a field, µs per step", MICROSECONDS, names, 3)
    for layout, data in rows.items():
        theirs = {
            f"{peer.name}/{variant}": sized(run)
            for peer in peers
            for variant, run in peer.closed_loop(layout, data[:300]).items()
        }
        work = 2 * layout.patches * layout.units * (layout.window + layout.patch)
        add(table, layout, sized(fit(layout).forecast), theirs, work)

    table = Table("Training a field on 2,000 rows, s", 1, names, 3)
    for layout, data in rows.items():
        theirs = {}
        for peer in peers:
            for variant, call in peer.train(layout, data).items():
                call()  # compiles
                theirs[f"{peer.name}/{variant}"] = call, 1
        width = layout.units + layout.window + 1 + layout.patch
        samples = len(data) * layout.patches
        work = samples * (width**2 + 2 * layout.units * layout.window)
        add(table, layout, (functools.partial(fit, layout), 1), theirs, work)
        by_qr = functools.partial(fit, layout, 1e-12), 1
        add(table, layout, by_qr, {}, work + samples * width**2)  # no peer has QR
