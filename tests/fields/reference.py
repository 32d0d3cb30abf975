"""Small fields, the kinds of network that run them, and a slow reference for all of those."""

import functools
import itertools

import numpy as np
from echocast import EchoStateNetwork
from support import dense

SITES = 12
RING = {"patch_size": 2, "halo": 2}
GRID = {"grid_shape": (3, 4), "patch_size": (1, 2), "halo": 1}
NVAR = {"N_units": 0, "readout_features": "quadratic"}
FIELDS = {
    "ring": RING,
    "line": {"patch_size": 3, "halo": 1, "periodic": False, "leak_rate": 0.6},
    "own": RING | {"shared": False},
    "own line": {"patch_size": 4, "halo": 2, "shared": False, "periodic": False, "lags": [2, 1]},
    "torus": GRID,
    "bounded ring": RING | {"readout_input": False, "tikh": 0.1},
    "cylinder": GRID | {"halo": (2, 1), "periodic": (False, True), "shared": False},
    "squared ring": RING | {"readout_features": "squared"},
    "quadratic ring": RING | {"readout_features": "quadratic", "lags": [1, 3], "tikh": 1.0},
    "nvar ring": RING | NVAR,
}
MAPS = {
    "squared": {"readout_features": "squared"},
    "quadratic": {"readout_features": "quadratic", "tikh": 0.1},
    "nvar": NVAR | {"lags": [1, 2], "tikh": 0.3},
}
KINDS = FIELDS | MAPS
SHARED = [kind for kind, keywords in FIELDS.items() if keywords.get("shared", True)]
RINGS = [kind for kind in FIELDS if kind.endswith("ring")]


def field(rows=300, sites=SITES, seed=0, noise=0.02):
    """Two waves that travel round a ring in opposite directions."""
    rng = np.random.default_rng(seed)
    time, place = np.arange(rows)[:, None] + 7 * seed, 2 * np.pi * np.arange(sites) / sites
    waves = np.sin(time / 5 + place) + 0.5 * np.sin(time / 3.1 - 2 * place)
    return 10 + 2 * waves + noise * rng.standard_normal(waves.shape)


def columns_of(kind):
    return SITES if kind in FIELDS else 5


def rows_for(kind, rows=300, seed=0, noise=0.02):
    return field(rows, columns_of(kind), seed, noise)


def untrained(kind="ring", **changes):
    """An odd number of units, so that a patch's squared units differ from every other one of r."""
    keywords = {"N_units": 15, "N_wash": 20, "tikh": 1e-2, "n_threads": 1} | KINDS[kind] | changes
    reservoir = {"rho": 0.4, "sigma_in": 0.3} if keywords["N_units"] else {}
    return EchoStateNetwork(**reservoir | keywords)


@functools.cache
def trained(kind="ring", **changes):
    """Tests share the result, and must not assign to it."""
    return untrained(kind, **changes).train(rows_for(kind))


def sites_of(grid, patch, halo, periodic):
    """For each patch, the columns of the patch and its halo, with None beyond an edge."""
    patch, halo, periodic = (np.broadcast_to(each, len(grid)) for each in (patch, halo, periodic))

    def column(site):
        site = np.where(periodic, np.mod(site, grid), site)
        inside = ((site >= 0) & (site < grid)).all()
        return int(np.ravel_multi_index(site, grid)) if inside else None

    corners = itertools.product(*map(range, 0 * patch, grid, patch))
    offsets = list(itertools.product(*map(range, -halo, patch + halo)))
    return [[column(np.add(corner, offset)) for offset in offsets] for corner in corners]


class Reference:
    """One patch at a time, from public attributes. A plain network is a single patch."""

    def __init__(self, esn):
        self.esn, self.W = esn, dense(esn.W)
        self.windows = self.patches = [list(range(esn.N_dim))]
        if esn.patch_size:
            grid = esn.grid_shape or (esn.N_dim,)
            self.windows = sites_of(grid, esn.patch_size, esn.halo, esn.periodic)
            self.patches = sites_of(grid, esn.patch_size, 0, esn.periodic)

    def inputs(self, u, window):
        esn = self.esn
        u, lagged = (u - esn.shift) / esn.norm, len(esn.lags) * esn.N_dim
        rows = u[:lagged].reshape(-1, esn.N_dim)
        return np.r_[[0 if at is None else row[at] for row in rows for at in window], u[lagged:]]

    def features(self, u, r):
        kind = self.esn.readout_features
        if kind == "squared":
            r = np.where(np.arange(len(r)) % 2, r**2, r)
        if kind == "quadratic":
            u = np.r_[u, [a * b for a, b in itertools.combinations_with_replacement(u, 2)]]
        return np.r_[r, u if self.esn.readout_input else [], 1]

    def step(self, u, r):
        """The prediction, the next state, and each patch's features."""
        esn, states, features = self.esn, [], []
        prediction, befores = np.empty(esn.N_dim), np.split(r, len(self.patches))
        for window, patch, before in zip(self.windows, self.patches, befores, strict=True):
            own = self.inputs(u, window)
            drive = esn.sigma_in * esn.Win @ np.r_[own, esn.bias_in] + esn.rho * self.W @ before
            states.append((1 - esn.leak_rate) * before + esn.leak_rate * np.tanh(drive))
            features.append(self.features(own, states[-1]))
            prediction[patch] = features[-1] @ (esn.Wout if esn.shared else esn.Wout[:, patch])
        return prediction, np.concatenate(states), features

    def run(self, history, steps=1, exog=None, parameters=()):
        """Features (time, patch, feature) and predictions, from row 1 to `steps` past the end."""
        rows, r, features, predictions = list(history), np.zeros(self.esn.N_r), [], []
        for target in range(1, len(history) + steps):
            lagged = [rows[max(target - lag, 0)] for lag in self.esn.lags]
            u = np.concatenate([*lagged, [] if exog is None else exog[target], parameters])
            prediction, r, each = self.step(u, r)
            features.append(each)
            predictions.append(prediction)
            if target >= len(history):
                rows.append(prediction)
        return np.array(features), np.array(predictions)

    def forecast(self, steps, history, exog=None, parameters=()):
        return self.run(history, steps, exog, parameters)[1][-steps:]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))
