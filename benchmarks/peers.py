"""Each peer through its public API, with the fastest settings that we found for it.

A peer offers `closed_loop(weights)`, functions of the number of steps; and
`train(units, links, rows)`, which fits a new model and returns a call that predicts the rows.
"""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from task import RHO, SIGMA_IN, TIKH, WASHOUT, Weights, series

Loops = dict[str, Callable[[int], object]]


class Rclib:
    name = module = "rclib"

    def _fitted(self, units: int, links: int, rows: np.ndarray) -> Any:
        import rclib
        from rclib import readouts, reservoirs

        model = rclib.ESN()
        model.add_reservoir(
            reservoirs.RandomSparse(units, RHO, links / units, 1.0, SIGMA_IN, include_bias=True)
        )
        model.set_readout(readouts.Ridge(TIKH, include_bias=True))
        model.fit(rows[:-1], rows[1:], WASHOUT)
        return model

    def closed_loop(self, weights: Weights) -> Loops:
        model = self._fitted(weights.units, weights.links, rows := series(weights.columns, 300))
        return {"": lambda steps: model.predict_generative(rows[:1], steps)}  # always in float64

    def train(self, units: int, links: int, rows: np.ndarray) -> Callable[[], object]:
        model = self._fitted(units, links, rows)
        return lambda: model.predict(rows)


class Reservoirpy:
    name = module = "reservoirpy"

    def closed_loop(self, weights: Weights) -> Loops:
        from reservoirpy.nodes import Reservoir, Ridge

        reservoir = Reservoir(W=weights.W, Win=weights.Win, bias=weights.bias, dtype=weights.dtype)
        readout = Ridge(Wout=weights.Wout, bias=np.zeros(weights.columns, weights.dtype))

        def run(steps: int) -> None:
            row = series(weights.columns)[0].astype(weights.dtype)
            for _ in range(steps):
                row = readout.step(reservoir.step(row))

        return {"": run}

    def train(self, units: int, links: int, rows: np.ndarray) -> Callable[[], object]:
        from reservoirpy.nodes import Reservoir, Ridge

        reservoir = Reservoir(units, sr=RHO, rc_connectivity=links / units, bias=0.5, seed=0)
        model = (reservoir >> Ridge(TIKH)).fit(rows[:-1], rows[1:], warmup=WASHOUT)
        return lambda: model.run(rows)


class Echostatenetwork:
    name = module = "echostatenetwork"

    def trained(
        self, units: int, links: int, rows: np.ndarray | None = None, **keywords: Any
    ) -> Any:
        from echostatenetwork import EchoStateNetwork

        rows = series() if rows is None else rows
        model = EchoStateNetwork(
            rows.T,
            **{"N_units": units, "connect": links, "upsample": 1, "verbose": False},
            **{"rho": RHO, "sigma_in": SIGMA_IN, "tikh": TIKH, "hyperparameters_to_optimize": []},
            **{"t_train": len(rows) - 200, "t_val": 100, "t_test": 0, **keywords},
        )
        model.train(rows, plot_training=False)
        return model

    def closed_loop(self, weights: Weights) -> Loops:
        small = self.trained(10, 3, series(weights.columns, 1000))
        arrays = small.to_arrays() | {"N_units": weights.units, "rho": 1.0, "sigma_in": 1.0}
        arrays["Wout"] = np.vstack([weights.Wout, np.zeros(weights.columns)])
        for key, matrix in ("W", weights.W), ("Win", np.c_[weights.Win, weights.bias]):
            csr = sparse.csr_array(matrix)
            arrays |= {
                f"{key}_{part}": getattr(csr, part) for part in ("data", "indices", "indptr")
            }
        model = type(small).from_arrays(arrays)

        def run(steps: int) -> None:
            u, r = series(weights.columns)[:1].T, np.zeros((weights.units, 1))
            for _ in range(steps):
                u, r = model.step(u, r)

        return {"": run}

    def train(self, units: int, links: int, rows: np.ndarray) -> Callable[[], object]:
        model = self.trained(units, links, rows)

        def predict() -> None:
            r = np.zeros((units, 1))
            for row in rows[:, :, None]:
                _, r = model.step(row, r)

        return predict


class Resdag:
    name = module = "resdag"

    def _model(self, units: int, values: np.ndarray, **keywords: Any) -> tuple[Any, Any]:
        import resdag
        import torch

        rows = torch.from_numpy(values)[None]
        columns = values.shape[1]
        model = resdag.classic_esn(
            units, columns, columns, readout_alpha=TIKH, input_to_readout=False, seed=0, **keywords
        )
        return model.to(rows.dtype), rows

    def closed_loop(self, weights: Weights) -> Loops:
        import torch

        loops: Loops = {}
        for stored_sparse in (
            [False] if weights.dense else [True, False][: 1 + (weights.units < 1000)]
        ):
            model, rows = self._model(
                weights.units,
                series(weights.columns, 2).astype(weights.dtype),
                topology=lambda n: weights.W,
                spectral_radius=None,
                sparse=stored_sparse,
            )
            with torch.no_grad():
                for parameter in model.parameters():
                    if parameter.shape == weights.Wout.T.shape:
                        parameter.copy_(torch.from_numpy(weights.Wout.T))
            loops[f"sparse={stored_sparse}"] = lambda steps, m=model, rows=rows: m.forecast(
                rows[:, :2], horizon=steps
            )
        return loops

    def train(self, units: int, links: int, rows: np.ndarray) -> Callable[[], object]:
        import resdag
        import torch

        topology = ("erdos_renyi", {"p": links / units})
        model, rows = self._model(
            units, rows, topology=topology, spectral_radius=RHO, sparse="auto"
        )
        resdag.ESNTrainer(model).fit(
            (rows[:, :WASHOUT],), (rows[:, WASHOUT:-1],), {"output": rows[:, WASHOUT + 1 :]}
        )
        return torch.no_grad()(lambda: model(rows))


def present() -> list[Any]:
    from jax_peer import Jax

    peers = [Jax(), Rclib(), Reservoirpy(), Echostatenetwork(), Resdag()]
    return [peer for peer in peers if importlib.util.find_spec(peer.module)]
