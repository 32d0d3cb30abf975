"""What each family of W costs to build and to run, and whether its radius is right."""

import functools
import importlib.util
import warnings
from typing import Any

import numpy as np
from echocast import EchoStateNetwork, Reservoir, weights
from task import series
from timing import race, seconds, sized

# The nearest sizes to 2,000 that these families allow.
_SIZES = {"kleinberg_small_world": 2025, "spectral_cascade": 2016, "multi_cycle": 2001}
_TEN_TIMES = ("signed_permutation", "regular", "householder_orthogonal")


def _resdag_layer(n: int, spec: Any, radius: float | None) -> object:
    import resdag
    import torch

    return resdag.ESNLayer(n, 3, None, radius, topology=spec, seed=0, dtype=torch.float64)


def _step_microseconds(n: int, spec: Any) -> float:
    given = {"rho": 0.5, "sigma_in": 0.3, "tikh": 1.0, "readout_input": False}
    initializer = weights.get_recurrent_initializer(spec, rescale=True)
    esn = EchoStateNetwork(N_units=n, topology=initializer, **given).train(series()[:500])
    return 1e6 * race({"": sized(esn.forecast, aim=0.02)}, rounds=2)[""]


def construction() -> None:
    """A reservoir that is ready to run, unscaled and then scaled unless it is prescaled."""
    has_resdag = importlib.util.find_spec("resdag")
    print("\n### Families at about 2,000 units, ms to build\n")
    print("| family | build | resdag | ratio | with scaling | resdag | ratio | kernel | step, µs |")
    print("|---" * 9 + "|")
    warnings.filterwarnings("ignore", ".*spectral radius 0")
    specs: list[tuple[str, Any]] = [(name, {}) for name in weights.catalogue()["recurrent"]]
    for name, options in [*specs, ("householder_orthogonal", {"reflectors": 4})]:
        n, spec = _SIZES.get(name, 2000), (name, options)
        ours = functools.partial(Reservoir, n, 3, topology=spec, seed=0)
        cells = []
        for radius in None, 0.9:
            if radius and weights.catalogue()["recurrent"][name]["prescaled"]:
                cells += [""] * 3
                continue
            contenders = {"ours": (functools.partial(ours, spectral_radius=radius), 1)}
            if has_resdag:
                contenders["resdag"] = functools.partial(_resdag_layer, n, spec, radius), 1
            times = race(contenders, rounds=2)
            ratio = times.setdefault("resdag", np.nan) / times["ours"]
            missed = ratio < (10 if name in _TEN_TIMES else 1)
            cells += [f"{1e3 * times['ours']:.1f}", f"{1e3 * times['resdag']:.0f}"]
            cells.append(f"{ratio:.1f}" + " (missed)" * missed)
        label = f"`{name}`" + "".join(f", {key}={value}" for key, value in options.items())
        cells += [ours().recurrence, f"{_step_microseconds(n, spec):.1f}"]
        print(f"| {label} | {' | '.join(cells)} |", flush=True)


def million_units() -> None:
    for name in ("signed_permutation", "regular"):
        took = seconds(functools.partial(Reservoir, 10**6, topology=name, spectral_radius=None))
        print(f"\n{name} with 1,000,000 units: {took:.2f} s (target under 1)")


def radius() -> None:
    rng, worst = np.random.default_rng(0), 0.0
    for seed, n in enumerate(np.geomspace(50, 2000, 200).round().astype(int)):
        share = rng.uniform(2, 10) / n
        spec = ("erdos_renyi", {"p": share}) if seed % 2 else ("random", {"density": share})
        W = Reservoir(n, topology=spec, spectral_radius=1, seed=seed).W
        worst = max(worst, abs(np.abs(np.linalg.eigvals(W.toarray())).max() - 1))
    print(f"\nSpectral radius of 200 random sparse reservoirs: off by {worst:.0e} (target 1e-6)")
