"""Noisy measurements: denoising, the Kalman filter and learning."""

import functools
import importlib.util
from collections.abc import Callable

import numpy as np
from echocast import DivergenceError, EchoStateNetwork, Stream
from echocast.dynamics import LORENZ63_EXPONENT, lorenz63, valid_time
from timing import Table, Timed, seconds

_DT, _KNOWN = 0.02, 10_000
_NOISE, _EVERY = 1.5, 5  # of the measurements of x


def _lyapunov_times(esn: EchoStateNetwork, seen: np.ndarray, clean: np.ndarray) -> float:
    """The mean over 100 starts, each with 200 rows of history."""
    starts = np.linspace(200, len(clean) - 1500, 100).astype(int)[:, None]
    try:
        forecast = esn.forecast(1500, seen[starts + np.arange(-200, 0)])
    except DivergenceError as error:
        forecast = error.partial
    truth = clean[starts + np.arange(1500)]
    return float(valid_time(forecast, truth, _DT * LORENZ63_EXPONENT, 0.3, clean.std(0)).mean())


def noisy_lorenz() -> None:
    clean = lorenz63(40_000, _DT)
    print("\n### Noisy Lorenz 63: 10,000 rows, 5 seeds (target: training under 3 s)\n")
    print(
        "| noise | Lyapunov times | worst seed | target | with denoise=False | slowest training |"
    )
    print("|---" * 6 + "|")
    for noise, target in (0.01, 4.7), (0.05, 3.3), (0.1, 2.5):
        results = []
        for seed in range(5):
            seen = np.random.default_rng(seed).normal(clean, noise * clean.std(0))
            networks = EchoStateNetwork(seed=seed), EchoStateNetwork(seed=seed, denoise=False)
            took = [seconds(functools.partial(esn.train, seen[:_KNOWN])) for esn in networks]
            times = [_lyapunov_times(esn, seen[_KNOWN:], clean[_KNOWN:]) for esn in networks]
            results.append([*times, took[0]])
        denoised, plain, took = np.transpose(results)
        print(
            f"| {noise:.0%} | {denoised.mean():.2f} | {denoised.min():.2f} | {target} "
            f"| {plain.mean():.2f} | {took.max():.1f} s |",
            flush=True,
        )


def _lorenz_step(state: np.ndarray) -> np.ndarray:
    """By Runge and Kutta, for members in columns."""

    def velocity(at: np.ndarray) -> np.ndarray:
        x, y, z = at
        return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])

    first = velocity(state)
    second = velocity(state + _DT / 2 * first)
    third = velocity(state + _DT / 2 * second)
    return state + _DT / 6 * (first + 2 * second + 2 * third + velocity(state + _DT * third))


def _numpy_filter(
    step: Callable[[np.ndarray], np.ndarray], members: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """A square-root ensemble filter of x, which is row 0. Gives the mean after each of those."""
    count, means = members.shape[1], np.empty((len(x), 3))
    for at, measured in enumerate(x):
        for _ in range(_EVERY):
            members = step(members)
        mean = members.mean(axis=1)
        deviations = 1.02 * (members - mean[:, None])
        covariances = deviations @ deviations[0] / (count - 1)
        variance = covariances[0] + _NOISE**2
        mean += covariances * ((measured - mean[0]) / variance)
        shrink = covariances / (variance + _NOISE * variance**0.5)
        members = mean[:, None] + deviations - np.outer(shrink, deviations[0])
        means[at] = mean[:3]
    return means


def _over_step(esn: EchoStateNetwork, history: np.ndarray, x: np.ndarray, count: int) -> np.ndarray:
    """The same filter on the network's rows and units, through `step`."""
    rows, units = history[-1][:, None].repeat(count, 1), np.zeros((esn.N_units, count))
    for row in history[:-1]:
        _, units = esn.step(row[:, None].repeat(count, 1), units)
    rows += np.random.default_rng(0).normal(size=rows.shape)

    def step(members: np.ndarray) -> np.ndarray:
        return np.concatenate(esn.step(members[:3], members[3:]))

    return _numpy_filter(step, np.concatenate([rows, units]), x)


def _in_parts(call: Callable[[np.ndarray], object], parts: np.ndarray) -> None:
    for part in parts:
        call(part)


def assimilation() -> None:
    clean, errors = lorenz63(_KNOWN + 50_000, _DT), []
    for seed in range(5):
        esn = EchoStateNetwork(seed=seed).train(clean[:_KNOWN])
        start, rng = _KNOWN * (seed + 1), np.random.default_rng(seed)
        history, truth = clean[start - 50 : start], clean[start : start + _KNOWN]
        rows, used = np.full(truth.shape, np.nan), slice(_EVERY - 1, None, _EVERY)
        x = rows[used, 0] = rng.normal(truth[used, 0], _NOISE)
        # The state has no public form but its forecast, so all are judged one step later.
        stream, cycles = esn.stream(history), rows.reshape(-1, _EVERY, 3)
        ours = np.array([stream.assimilate(cycle, _NOISE).forecast(1)[0] for cycle in cycles])
        members = history[-1][:, None] + rng.normal(size=(3, 50))
        theirs = _lorenz_step(_numpy_filter(_lorenz_step, members, x).T).T
        later = truth[_EVERY::_EVERY]
        errors.append([np.square(each[:-1] - later).mean() ** 0.5 for each in (ours, theirs)])
    ours, theirs = np.mean(errors, axis=0)
    print(
        f"\nLorenz 63 from x alone, every fifth row, noise 1.5: RMSE {ours:.2f}; 50 members on the "
        f"true equations {theirs:.2f}; ratio {ours / theirs:.2f} (target 1.1 or less)"
        f"\nBy seed: {np.round(errors, 2).tolist()}"
    )

    def fresh() -> Callable[[np.ndarray], Stream]:
        return functools.partial(esn.stream(history).assimilate, noise=_NOISE)

    table = Table("The filter: µs for each row, with 16 members", 1e-6, ["NumPy"], 5)
    peer = functools.partial(_over_step, esn, history, x, 16), len(rows)
    for case, parts in ("in one call", rows[None]), ("five rows a call", cycles):
        call = functools.partial(lambda each: _in_parts(fresh(), each), parts)
        table.add(case, {"echocast": (call, len(rows)), "NumPy": peer})


def _rls_of_peers(units: int, rows: np.ndarray, size: int) -> dict[str, Timed]:
    """Each learns the rows in calls of that many, with 3 links for each unit."""
    parts = [
        (rows[at : at + size], rows[at + 1 : at + size + 1]) for at in range(0, len(rows) - 1, size)
    ]
    calls = {}

    def rclib_rls(solver: str) -> None:
        import rclib

        model = rclib.ESN()
        model.add_reservoir(rclib.reservoirs.RandomSparse(units, 0.5, 3 / units, 1.0, 0.3))
        model.set_readout(rclib.readouts.Rls(0.999, 1.0, include_bias=True, solver=solver))
        for inputs, targets in parts:
            model.partial_fit(inputs, targets)

    def reservoirpy_rls() -> None:
        from reservoirpy.nodes import RLS, Reservoir

        reservoir = Reservoir(units, sr=0.5, rc_connectivity=3 / units, input_scaling=0.3, seed=0)
        model = reservoir >> RLS(forgetting=0.999)
        for inputs, targets in parts:
            model.partial_fit(inputs, targets)

    if importlib.util.find_spec("rclib"):
        for solver in "rank1_update", "rank_k_update":
            calls[f"rclib/{solver}"] = functools.partial(rclib_rls, solver)
    if importlib.util.find_spec("reservoirpy"):
        calls["reservoirpy"] = reservoirpy_rls
    return {name: (call, len(rows) - 1) for name, call in calls.items()}


def learning() -> None:
    before = lorenz63(2 * _KNOWN + 1, _DT)
    after = lorenz63(35_000, _DT, rho=36)
    print("\n### Lyapunov times of ρ = 28, after 5,000 rows at ρ = 36 (target: twice the fixed)\n")
    print("| noise | fixed | forgetting 0.999 | forgetting 0.995 |\n|---|---|---|---|")
    for noise in 0, 0.01, 0.05:
        rng = np.random.default_rng(0)
        old, new = (rng.normal(rows, noise * before.std(0)) for rows in (before, after))
        esn = EchoStateNetwork().train(old[:_KNOWN])
        learned = [esn.stream().learn(new[:5000], each).network() for each in (0.999, 0.995)]
        times = [_lyapunov_times(each, new[5000:], after[5000:]) for each in [esn, *learned]]
        print(f"| {noise:.0%} | {' | '.join(f'{time:.2f}' for time in times)} |", flush=True)

    rows = (before - before.mean(0)) / before.std(0)
    title = "Learning 10,000 rows: µs for each (targets: rclib 2, reservoirpy 5)"
    table = Table(title, 1e-6, ["rclib", "reservoirpy"], 2)
    for units in 100, 500:
        esn = EchoStateNetwork(N_units=units, rho=0.5, sigma_in=0.3, tikh=1e-6).train(rows[:_KNOWN])

        def learn(size: int, esn: EchoStateNetwork = esn) -> None:
            learner = functools.partial(esn.stream().learn, forgetting=0.999)
            _in_parts(learner, rows[_KNOWN:-1].reshape(-1, size, 3))

        for case, size in ("in one call", _KNOWN), ("a row a call", 1):
            ours = {"echocast": (functools.partial(learn, size), _KNOWN)}
            table.add(f"{units} units, {case}", ours | _rls_of_peers(units, rows[_KNOWN:], size))


def long_learning() -> None:
    """A thousand times 10,000 rows, of which every hundredth stretch is constant."""
    clean = lorenz63(40_000, _DT)
    stream = EchoStateNetwork().train(clean[:_KNOWN]).stream()
    stretch, stuck = clean[_KNOWN : 2 * _KNOWN], np.tile(clean[2 * _KNOWN - 1], (_KNOWN, 1))
    times = []
    for count in range(1, 1001):
        stream.learn(stuck if count % 100 == 50 else stretch, 0.995)
        if count in (1, 10, 100, 1000):
            times.append(_lyapunov_times(stream.network(), clean[20_000:], clean[20_000:]))
    print(f"\nLyapunov times after learning 1e4, 1e5, 1e6 and 1e7 rows: {np.round(times, 1)}")
