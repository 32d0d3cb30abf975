"""Peers for local reservoirs on a ring, in float64, each with the fastest settings that we found.

A peer offers `closed_loop(layout, rows)`, functions of the number of steps; and
`train(layout, rows)`, calls that each fit a readout to the rows. Both give variants by name.
Neither counts drawing the weights. The first call of a variant may compile.
"""

import functools
import importlib.util
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax_peer import _jax, _jitted, _on_device, _picked
from peers import Loops
from task import SIGMA_IN, WASHOUT

Fits = dict[str, Callable[[], object]]

TIKH = 1e-2
_MAX_BYTES = 12e9
_BLOCK = 1024  # samples, each one patch at one time, in each update of the normal equations
_TILE = 256  # greatest side of a tile of the Gram matrix


@dataclass(frozen=True)
class Layout:
    """A ring cut into patches. Each has a reservoir that also reads `halo` sites either side."""

    sites: int
    patch: int
    halo: int
    units: int
    rho: float  # 0 for no W at all

    @property
    def patches(self) -> int:
        return self.sites // self.patch

    @property
    def window(self) -> int:
        return self.patch + 2 * self.halo

    @property
    def sigma_in(self) -> float:
        return SIGMA_IN / self.window**0.5


def _next_states(network: dict[str, Any], states: Any, windows: Any, columns: bool) -> Any:
    """Patches are the columns of `states` and `windows`, or else the rows."""
    if columns:
        drive = network["Win.T"] @ windows + network["bias"][:, None]
        if "values" in network:
            drive += network["values"][:, None] * _picked(states, network["sources"])
    else:
        drive = windows @ network["Win"] + network["bias"]
        if "values" in network:
            drive += network["values"] * _picked(states, np.s_[:, network["sources"]])
    return _jax().numpy.tanh(drive)


def _at_rest(network: dict[str, Any], columns: bool) -> Any:
    """None without W, so that no states are carried."""
    shape = len(network["windows"]), len(network["bias"])
    return _jax().numpy.zeros(shape[::-1] if columns else shape) if "values" in network else None


def _closed_loop(network: dict[str, Any], row: Any, steps: int, columns: bool) -> Any:
    def step(carried: Any, _: None) -> Any:
        before, row = carried
        windows = _picked(row, network["windows.T" if columns else "windows"])
        states = _next_states(network, before, windows, columns)
        if columns:
            patches = (network["Wout.T"] @ states).T + windows.T @ network["direct"]
        else:
            patches = states @ network["Wout"] + windows @ network["direct"]
        row = (patches + network["offset"]).ravel()
        return (None if before is None else states, row), row

    return _jax().lax.scan(step, (_at_rest(network, columns), row), length=steps)[1]


def _features(network: dict[str, Any], states: Any, rows: Any, columns: bool) -> tuple[Any, Any]:
    """The last states, and [r; u; 1] with a column for each time and patch."""
    jax = _jax()
    windows = _picked(rows, np.s_[:, network["windows"]])
    inputs = windows.reshape(-1, windows.shape[2]).T

    def step(states: Any, windows: Any) -> Any:
        return (_next_states(network, states, windows.T if columns else windows, columns),) * 2

    if states is None:
        history = _next_states(network, None, inputs, columns=True)
    else:
        states, history = jax.lax.scan(step, states, windows)
        history = jax.numpy.moveaxis(history, 1 if columns else 2, 0).reshape(-1, inputs.shape[1])
    return states, jax.numpy.vstack([history, inputs, jax.numpy.ones_like(inputs[:1])])


def _fit(network: dict[str, Any], rows: Any, columns: bool) -> Any:
    """Ridge regression from blocks of rows, with only the upper tiles of the Gram matrix."""
    jax, numpy = _jax(), _jax().numpy
    patches, window = network["windows"].shape
    size, patch = len(network["bias"]) + window + 1, rows.shape[1] // patches
    # The targets are stacked under the features, so the same tiles give the right-hand side.
    edges = np.linspace(0, size + patch, 1 - (size + patch) // -_TILE, dtype=int)
    spans = list(itertools.starmap(slice, itertools.pairwise(edges)))
    pairs = list(itertools.combinations_with_replacement(spans, 2))

    def add(carried: Any, block: Any) -> Any:
        states, features = _features(network, carried[0], block[0], columns)
        stack = numpy.vstack([features, block[1].reshape(-1, patch).T])
        tiles = [
            tile + stack[a] @ stack[b].T for tile, (a, b) in zip(carried[1], pairs, strict=True)
        ]
        return (states, tiles), None

    states, _ = _features(network, _at_rest(network, columns), rows[:WASHOUT], columns)
    carried = states, [numpy.zeros((a.stop - a.start, b.stop - b.start)) for a, b in pairs]
    data, length = (rows[WASHOUT:-1], rows[WASHOUT + 1 :]), max(_BLOCK // patches, 1)
    odd = len(data[0]) % length
    if odd:
        carried, _ = add(carried, [part[:odd] for part in data])
    blocks = [part[odd:].reshape(-1, length, rows.shape[1]) for part in data]
    (_, tiles), _ = jax.lax.scan(add, carried, blocks)

    gram = TIKH * numpy.eye(size + patch)
    for tile, pair in zip(tiles, pairs, strict=True):
        gram = gram.at[pair].add(tile)
    factor = jax.scipy.linalg.cho_factor(gram[:size, :size], lower=False)
    return jax.scipy.linalg.cho_solve(factor, gram[:size, size:])


class Jax:
    """A jitted scan, tuned by hand. All patches share Win, W and the readout of [r; u; 1]."""

    name, module = "JAX", "jax"

    def _network(self, layout: Layout) -> dict[str, Any]:
        rng, units = np.random.default_rng(0), layout.units
        starts = np.arange(0, layout.sites, layout.patch) - layout.halo
        links = {
            "values": rng.choice([-layout.rho, layout.rho], units),
            "sources": rng.integers(units, size=units, dtype=np.int32),
        }
        windows = (starts[:, None] + np.arange(layout.window)) % layout.sites
        matrices = {
            "windows": windows.astype(np.int32),
            "Win": rng.uniform(-layout.sigma_in, layout.sigma_in, (layout.window, units)),
            "Wout": rng.normal(0, units**-0.5, (units, layout.patch)),
        }
        return _on_device(
            **(links if layout.rho else {}),
            **matrices,
            **{f"{name}.T": matrix.T.copy() for name, matrix in matrices.items()},
            bias=rng.uniform(-1, 1, units),
            direct=rng.uniform(-0.5, 0.5, (layout.window, layout.patch)) / layout.window,
            offset=rng.uniform(-1, 1, layout.patch),
        )

    def closed_loop(self, layout: Layout, rows: np.ndarray) -> Loops:
        network, loop = self._network(layout), _jitted(_closed_loop, 2, 3)
        return {
            name: lambda steps, c=columns: loop(network, rows[0], steps, c).block_until_ready()
            for name, columns in {"rows": False, "columns": True}.items()
        }

    def train(self, layout: Layout, rows: np.ndarray) -> Fits:
        network, fit = self._network(layout), _jitted(_fit, 2)
        variants = {"rows": False, "columns": True} if layout.rho else {"columns": True}
        return {
            name: lambda columns=columns: fit(network, rows, columns).block_until_ready()
            for name, columns in variants.items()
        }


class Orc:
    """ESNForecaster, jitted. Each patch has its own Win, W and readout, which reads r alone.

    It always multiplies by W, which for a `rho` of 0 is an empty sparse matrix.
    """

    name, module = "openreservoircomputing", "orc"

    def _model(self, layout: Layout) -> Any:
        """With our weights, since its own take an eigenvalue search for each patch."""
        numpy = _jax().numpy  # float64 must be on before orc is imported
        import equinox
        from jax.experimental.sparse import BCOO
        from orc.forecaster import ESNForecaster

        model = equinox.filter_eval_shape(
            ESNForecaster,
            layout.sites,
            layout.units,
            **{"chunks": layout.patches, "locality": layout.halo, "periodic": True},
            **{"leak_rate": 1.0, "bias": 0.5, "Wr_density": 1 / layout.units},
        )
        rng = np.random.default_rng(0)
        links = layout.patches, layout.units if layout.rho else 0
        ends = np.stack([np.indices(links)[1], rng.integers(layout.units, size=links)], axis=-1)
        values = rng.choice([-layout.rho, layout.rho], links).astype(float)
        W = BCOO(
            (numpy.asarray(values), numpy.asarray(ends, np.int32)),
            shape=model.driver.wr.shape,
            indices_sorted=True,
            unique_indices=True,
        )
        Win = rng.uniform(-layout.sigma_in, layout.sigma_in, model.embedding.win.shape)
        Wout = rng.normal(0, layout.units**-0.5, model.readout.wout.shape)
        return equinox.tree_at(
            lambda m: (m.driver.wr, m.embedding.win, m.readout.wout),
            model,
            (W, numpy.asarray(Win), numpy.asarray(Wout)),
        )

    def closed_loop(self, layout: Layout, rows: np.ndarray) -> Loops:
        model = self._model(layout)
        states = _jax().numpy.full((layout.patches, layout.units), 0.1)
        loop = _jitted(lambda steps, states: model.forecast(steps, states), 0)
        return {"": lambda steps: loop(steps, states).block_until_ready()}

    def train(self, layout: Layout, rows: np.ndarray) -> Fits:
        # It holds three copies of all the states, and a Gram matrix for each patch.
        if 8 * layout.patches * layout.units * (3 * len(rows) + layout.units) > _MAX_BYTES:
            return {}
        model = self._model(layout)
        from orc.forecaster import train_RCForecaster

        def readout(rows: Any) -> Any:
            # A `batch_size` is no faster, and can hang under jit.
            return train_RCForecaster(model, rows, spinup=WASHOUT, beta=TIKH)[0].readout.wout

        fit = _jitted(readout)
        return {"": lambda: fit(rows).block_until_ready()}


class Xesn:
    """LazyESN on dask. Patches share Win and W; each has its own readout, which reads r alone.

    It always multiplies by W, which for a `rho` of 0 is an empty sparse matrix. It refuses a halo
    wider than the patch, so it gets one cut to that width, which is less work.
    """

    name = module = "xesn"

    def _model(self, layout: Layout) -> Any:
        from xesn import LazyESN

        uniform = {"distribution": "uniform", "random_seed": 0}
        links = {"is_sparse": True, "format": "csr", "connectedness": 1 if layout.rho else 0}
        scaled = {"normalization": "multiply", **uniform}
        model = LazyESN(
            **{"esn_chunks": {"x": layout.patch}, "overlap": {"x": min(layout.halo, layout.patch)}},
            **{"boundary": "periodic", "n_reservoir": layout.units, "leak_rate": 1.0},
            tikhonov_parameter=TIKH,
            persist=True,
            input_kwargs={"factor": layout.sigma_in, "is_sparse": False, **scaled},
            adjacency_kwargs={"factor": layout.rho, **links, **scaled},
            bias_kwargs={"factor": 1.0, **uniform},
        )
        model.build()
        return model

    def _field(self, layout: Layout, rows: np.ndarray) -> Any:
        import xarray

        coords = {"x": np.arange(layout.sites), "time": np.arange(len(rows))}
        return xarray.DataArray(rows.T.copy(), coords, ("x", "time")).chunk({"x": layout.patch})

    def _fitter(self, model: Any, field: Any, scheduler: str) -> Callable[[], object]:
        import dask
        from threadpoolctl import ThreadpoolController

        pools = ThreadpoolController()

        def fit() -> None:
            # The cores go to either dask or BLAS.
            limit = 1 if scheduler == "threads" else None
            with dask.config.set(scheduler=scheduler), pools.limit(limits=limit):
                model.train(field, n_spinup=WASHOUT)  # blocks, since the model persists Wout

        return fit

    def closed_loop(self, layout: Layout, rows: np.ndarray) -> Loops:
        model = self._model(layout)
        self._fitter(model, self._field(layout, rows[: 2 * WASHOUT]), "threads")()
        model.persist = False  # one graph for the whole forecast

        @functools.cache
        def field(steps: int) -> Any:
            """It takes the forecast's times from the data."""
            return self._field(layout, np.resize(rows, (steps + 1, layout.sites)))

        return {
            "": lambda steps: model.predict(field(steps), steps, 0).compute(scheduler="synchronous")
        }

    def train(self, layout: Layout, rows: np.ndarray) -> Fits:
        model, field = self._model(layout), self._field(layout, rows)
        return {name: self._fitter(model, field, name) for name in ("threads", "synchronous")}


def present() -> list[Any]:
    return [peer for peer in (Jax(), Orc(), Xesn()) if importlib.util.find_spec(peer.module)]
