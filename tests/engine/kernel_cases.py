"""Random networks built straight from the kernels, and their slow, obvious reference."""

import itertools

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

FORMS = ["dense", "sparse", "shift", "low rank"]
FEATURES = ["linear", "squared", "quadratic"]
SHARING = ["shared", "own readouts", "own reservoirs"]
JOBS = ["drive", "open_loop", "track", "closed_loop"]
TOLERANCE = {"float64": 1e-12, "float32": 2e-5}
DTYPES = list(TOLERANCE)


def recurrence(precision, form, units, rng):
    """The matrix, and the kernel's form of it. Only a sparse one can have no units."""
    forms = precision.Recurrence
    if form == "low rank" and units:
        diagonal = rng.uniform(-0.5, 0.5, units)
        left, right = rng.normal(0, min(0.1, 0.5 / units**0.5), (2, units, 3))
        return np.diag(diagonal) + left @ right.T, forms.low_rank(diagonal, left, right)
    W = rng.normal(0, 0.5 / max(units, 1) ** 0.5, (units, units))
    if form == "dense" and units:
        return W, forms.dense(W)
    is_shift = form == "shift"
    W *= 5 * np.eye(units)[rng.permutation(units)] if is_shift else rng.random(W.shape) < 0.3
    csr = sparse.csr_array(W * (form != "none"))
    indices = csr.indptr.astype("i8"), csr.indices.astype("i8")
    return csr.toarray(), forms.sparse(*indices, csr.data, is_shift)


def assert_identical(first, second):
    for one, other in zip(first, second, strict=True):
        assert_array_equal(one, other)


class Network:
    """With `patches`, each reads `reach` random entries of u and predicts `outputs` columns.

    A share `edges` of those entries is -1. A list of forms is dealt out to the reservoirs.
    """

    def __init__(
        self,
        kernels,
        dtype="float64",
        form="dense",
        units=13,
        outputs=2,
        lags=(1, 3),
        covariates=1,
        leak=0.6,
        features="linear",
        patches=0,
        reach=5,
        edges=0.2,
        sharing="shared",
        readouts=1,
        limit=99,
    ):
        rng = self.rng = np.random.default_rng([units, patches])
        self.kernels, self.precision, self.dtype = kernels, getattr(kernels, dtype), dtype
        self.units, self.features, self.limit = units, features, limit
        self.patches, self.covariates = max(patches, 1), covariates
        self.columns, self.longest_lag = self.patches * outputs, max(lags)
        self.taps = np.array(list(itertools.product(lags, range(self.columns))), np.int64)
        inputs = len(self.taps) + covariates
        self.reads, self.writes = np.arange(inputs)[None], np.arange(outputs)[None]
        if patches:
            self.reads = rng.integers(inputs, size=(patches, reach))
            self.reads[rng.random(self.reads.shape) < edges] = -1
            self.writes = rng.permutation(self.columns).reshape(patches, outputs)
        own = self.reads.shape[1]
        self.input_features = own + (own * (own + 1) // 2 if features == "quadratic" else 0)

        self.reservoirs, built = [], []
        forms = itertools.cycle([form] if isinstance(form, str) else form)
        for at in range(self.patches if sharing == "own reservoirs" else 1):
            W, matrix = recurrence(self.precision, next(forms), units, rng)
            Win, bias = rng.normal(0, own**-0.5, (units, own)), rng.normal(0, 0.2, units)
            rest = Win, bias, leak if at % 2 == 0 else leak**2
            self.reservoirs.append((W, *rest))
            built.append((matrix, *rest))

        self.shares_readout = sharing == "shared" or not patches
        size, count = units + self.input_features + 1, readouts if self.shares_readout else patches
        self.Wout = rng.normal(0, 0.5 * size**-0.5, (count, size, outputs))
        self.Wout[:, units + own : -1] *= 0.2  # keeps a quadratic loop bounded
        self.usual_range = np.outer([-1, 1], rng.uniform(0.5, 1.5, self.columns))
        self.scaling = rng.uniform(0.5, 2, (2, self.columns))  # shifts and scales
        self.exog_scaling = rng.uniform(0.5, 2, (2, covariates))
        scaling = np.hstack([self.scaling[:, self.taps[:, 1]], self.exog_scaling])
        self.arguments = *built[0], scaling, self.scaling, self.taps
        self.field = (self.reads, self.writes, self.shares_readout, built[1:]) if patches else None
        self.kernel = self.precision.Network(*self.arguments, features=features, field=self.field)

    def readout(self, members=slice(None)):
        is_per_member = self.shares_readout and len(self.Wout) > 1
        weights = self.Wout[members] if is_per_member else self.Wout
        return self.precision.Readout(self.kernel, weights, self.usual_range, self.limit)

    def inputs(self, window, exog):
        """u, from (members, lags, columns) and the covariates in the caller's units."""
        shift, scale = self.exog_scaling
        covariates = np.broadcast_to((exog - shift) / scale, (len(window), self.covariates))
        return np.hstack([window[:, -self.taps[:, 0], self.taps[:, 1]], covariates])

    def step(self, state, u, members=slice(None)):
        """The next state, the normalised row, and (members, patches, features) without the 1.

        It is analytic, so complex arguments give derivatives.
        """
        states, features, row = [], [], np.zeros((len(u), self.columns), u.dtype)
        for patch, (reads, writes) in enumerate(zip(self.reads, self.writes, strict=True)):
            W, Win, bias, leak = self.reservoirs[patch % len(self.reservoirs)]
            own = np.where(reads < 0, 0, u[:, reads])
            r = state[:, patch * self.units : (patch + 1) * self.units]
            r = (1 - leak) * r + leak * np.tanh(r @ W.T + own @ Win.T + bias)
            states.append(r)
            if self.features == "squared":
                r = np.where(np.arange(self.units) % 2, r * r, r)
            if self.features == "quadratic":
                i, j = np.triu_indices(len(reads))
                own = np.hstack([own, own[:, i] * own[:, j]])
            features.append(np.hstack([r, own]))
            if not self.shares_readout:
                Wout = self.Wout[[patch]]
            else:
                Wout = self.Wout[members] if len(self.Wout) > 1 else self.Wout
            row[:, writes] = (features[-1][:, None] @ Wout[:, :-1])[:, 0] + Wout[:, -1]
        return np.hstack(states), row, np.stack(features, axis=1)


class Runs(Network):
    """A network with members under way, and rows for them. Results are dicts of arrays."""

    def __init__(self, kernels, members=1, steps=6, start=2, **keywords):
        super().__init__(kernels, **keywords)
        rng, self.members, self.steps, self.start = self.rng, members, steps, start
        self.state = rng.uniform(-0.5, 0.5, (members, self.patches * self.units)).astype(self.dtype)
        self.window = rng.normal(0, 0.5, (members, self.longest_lag, self.columns))
        self.window = self.window.astype(self.dtype)
        self.series = rng.normal(*self.scaling, (members, start + steps, self.columns))
        self.gappy = np.where(rng.random(self.series.shape) < 0.3, np.nan, self.series)
        self.exog = rng.normal(size=(members, steps, self.covariates))

    def empty_results(self, job, members):
        state, rows = self.state[members].copy(), self.steps * self.patches
        shapes = {} if job == "drive" else {"predictions": (self.steps, self.columns)}
        if job in ("drive", "track"):
            shapes |= {"states": (rows, self.units), "inputs": (rows, self.input_features)}
        results = {
            name: np.full((len(state), *shape), np.nan, self.dtype)
            for name, shape in shapes.items()
        }
        if job != "open_loop":
            results["window"] = self.window[members].copy()
        if job != "drive":
            results["marks"] = np.full((len(state), 2), -1)  # diverged, strayed
        return results | {"state": state}

    def run(self, job, cuts=(), threads=1, members=slice(None)):
        results, readout = self.empty_results(job, members), self.readout(members)
        state, window = results["state"], results.get("window")
        series = (self.gappy if job == "track" else self.series)[members]
        for first, end in itertools.pairwise([0, *cuts, self.steps]):
            steps, exog = end - first, self.exog[members, first:end] if self.covariates else None
            rows = series, self.start + first, exog
            predictions = None if job == "drive" else results["predictions"][:, first:end]
            states, inputs = (
                results[name][:, first * self.patches : end * self.patches]
                if name in results
                else None
                for name in ("states", "inputs")
            )
            arguments = {
                "drive": (state, window, steps, rows, states, inputs),
                "open_loop": (readout, state, steps, rows, predictions),
                "track": (readout, state, window, steps, rows, (predictions, states, inputs)),
                "closed_loop": (readout, state, window, steps, exog, (predictions, 1, 0), None),
            }
            marks = getattr(self.kernel, job)(*arguments[job], threads)
            if job != "drive":
                is_new = (results["marks"] < 0) & (marks.T >= 0)
                results["marks"][is_new] = first + marks.T[is_new]
        return results

    def reference(self, job):
        """Without any member that diverges."""
        results, (shift, scale) = self.empty_results(job, slice(None)), self.scaling
        series = ((self.gappy if job == "track" else self.series) - shift) / scale
        state, window = self.state.astype(float), self.window.astype(float)
        if job == "open_loop":
            window = series[:, np.arange(self.start - self.longest_lag, self.start).clip(0)]
        strayed, rows, features = np.full(self.members, -1), [], []
        for step in range(self.steps):
            state, row, kept = self.step(state, self.inputs(window, self.exog[:, step]))
            given = series[:, self.start + step]
            is_fed_back = np.isnan(given) | (job == "closed_loop")
            window = np.hstack([window[:, 1:], np.where(is_fed_back, row, given)[:, None]])
            is_unusual = (row < self.usual_range[0]) | (row > self.usual_range[1])
            strays = (is_unusual & (is_fed_back | (job == "open_loop"))).any(axis=1)
            strayed[strays & (strayed < 0)] = step
            rows.append(row * scale + shift)
            features.append(kept)
        states, inputs = np.split(np.hstack(features), [self.units], axis=2)
        expected = {"state": state, "window": window, "states": states, "inputs": inputs}
        expected["predictions"] = np.stack(rows, axis=1)
        expected["marks"] = np.column_stack([np.full(self.members, -1), strayed])
        return {name: expected[name] for name in results}

    def check(self, jobs=JOBS):
        tolerance = dict.fromkeys(["rtol", "atol"], TOLERANCE[self.dtype])
        for job in jobs:
            found = self.run(job)
            for name, expected in self.reference(job).items():
                label = f"{name} of {job}"
                assert_allclose(found[name], expected, **tolerance, equal_nan=False, err_msg=label)

    def check_cuts(self, cuts=None, jobs=JOBS, threads=1):
        """By default into single steps."""
        for job in jobs:
            pieces = self.run(job, range(1, self.steps) if cuts is None else cuts)
            assert_same_bits(self.run(job, threads=threads), pieces, job)

    def check_members(self, jobs=JOBS):
        for job in jobs:
            batch = self.run(job)
            alone = [self.run(job, members=np.s_[at : at + 1]) for at in range(self.members)]
            joined = {name: np.concatenate([each[name] for each in alone]) for name in batch}
            assert_same_bits(batch, joined, job)


def assert_same_bits(first, second, job):
    assert first.keys() == second.keys()
    for name, array in first.items():
        if array.tobytes() != second[name].tobytes():
            assert_array_equal(array, second[name], f"{name} of {job}")
            raise AssertionError(f"{name} of {job} differs in the sign of a zero or NaN")
