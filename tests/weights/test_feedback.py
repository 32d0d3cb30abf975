"""The input matrices that are deterministic or structured, against slow references."""

import itertools
import math
import pickle

import numpy as np
import pytest
from echocast import Reservoir, load, weights
from echocast.weights.feedback.pi import digits_of_pi
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard
from support import network, waves

SHAPES = [(1, 1), (2, 1), (2, 5), (3, 3), (10, 4), (127, 9), (128, 2), (129, 17)]
TALL = [(rows, columns) for rows, columns in SHAPES if rows >= columns]
REQUIRED = {
    "dendrocycle_input": {"c": 0.5},
    "informed_init": {"model_in_size": 1},
    "ring_window": {"c": 0.5, "window": 1.0},
}


def feed(name, *shape, seed=0, **options):
    return getattr(weights, f"{name}_feedback")(*shape, seed=seed, **options)


def machin_digits(count):
    """π/4 = 4 arctan(1/5) - arctan(1/239), in integers."""
    one = 10 ** (count + 10)

    def arctan(x):
        return sum((-1) ** k * (one // x ** (2 * k + 1) // (2 * k + 1)) for k in range(count + 10))

    return [int(digit) for digit in str(16 * arctan(5) - 4 * arctan(239))[:count]]


@pytest.mark.parametrize("name", weights.catalogue()["feedback"])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_builder_is_seeded_typed_and_scaled(name, dtype):
    options = REQUIRED.get(name, {}) | {"dtype": dtype}
    Win = feed(name, 60, 3, input_scaling=1, **options)
    assert (Win.shape, Win.dtype, Win.flags.c_contiguous) == ((60, 3), dtype, True)
    assert_array_equal(feed(name, 60, 3, input_scaling=0.25, **options), Win / 4)
    assert_array_equal(
        feed(name, 60, 3, input_scaling=None, **options), feed(name, 60, 3, **options)
    )
    spec = name, options | {"seed": 0, "input_scaling": 1}
    assert_array_equal(Reservoir(60, 3, feedback_initializer=spec, dtype=dtype).Win, Win)


@pytest.mark.parametrize(
    "spec",
    [
        *((name, REQUIRED.get(name, {})) for name in weights.catalogue()["feedback"]),
        ("chain_of_neurons_input", {"weights": np.array([1.0, -2.0])}),
        ("ring_window", {"c": 1, "window": np.int64(1)}),
    ],
    ids=lambda spec: spec[0],
)
def test_a_network_loads_and_draws_the_same_again(spec, tmp_path):
    esn = network(N_units=36, feedback_initializer=spec).train(waves())
    esn.save(tmp_path / "model.npz")
    for loaded in load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(esn)):
        assert_array_equal(loaded.forecast(5), esn.forecast(5))
        assert_array_equal(loaded.train(waves()).Win, esn.Win)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_chessboard(rows, columns):
    expected = [[(-1) ** (i + j) for j in range(columns)] for i in range(rows)]
    assert_array_equal(feed("chessboard", rows, columns), expected)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_chebyshev(rows, columns):
    raw = np.empty((rows, columns))
    for i, j in np.ndindex(raw.shape):
        first = 0.6 * math.sin((i + 1) * math.pi / (3 * (rows + 1)))
        raw[i, j] = math.cos(2.5 * math.acos(raw[i, j - 1])) if j else first
    Win = feed("chebyshev", rows, columns, p=0.6, q=3, k=2.5)
    assert_allclose(Win, raw / np.abs(raw).max(axis=0), atol=1e-6)  # the map amplifies rounding
    assert_array_equal(np.abs(Win).max(axis=0), 1)
    single = feed("chebyshev", rows, columns, p=0.6, q=3, k=2.5, dtype="float32")
    assert_allclose(single[:, :3], Win[:, :3], atol=1e-4)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_logistic_mapping(rows, columns, dtype):
    options = {"amplitude": 0.8, "sine_divisor": 2, "logistic_parameter": 3.9, "dtype": dtype}
    Win = feed("logistic_mapping", rows, columns, **options)
    first = [0.8 * math.sin((j + 1) * math.pi / (2 * columns)) for j in range(columns)]
    assert_allclose(Win[0], first, rtol=4 * np.finfo(dtype).eps)
    assert_array_equal(Win[1:], 3.9 * Win[:-1] * (1 - Win[:-1]))


def balanced_reference(rows, columns, step, balance_global):
    even, order = rows + rows % 2, 2
    while order < even or order <= columns:
        order *= 2
    step = step if math.gcd(step, order) == 1 else 1
    Win = hadamard(order)[:even, [1 + j * step % (order - 1) for j in range(columns)]]
    for column, i in itertools.product(Win.T, reversed(range(even))):
        if column[i] * column.sum() > 0:
            column[i] *= -1
    if rows % 2:
        Win = np.delete(Win, min(range(even), key=lambda i: abs(Win[i].sum())), axis=0)
    for column in Win.T:
        if balance_global and column.sum() * Win.sum() > 1:
            column *= -1
    return Win


@pytest.mark.parametrize(("step", "balance_global"), [(1, True), (1, False), (4, True), (37, True)])
@pytest.mark.parametrize(("rows", "columns"), [*SHAPES, (1, 6), (5, 8), (11, 40)])
def test_binary_balanced(rows, columns, step, balance_global):
    Win = feed("binary_balanced", rows, columns, step=step, balance_global=balance_global)
    assert_array_equal(Win, balanced_reference(rows, columns, step, balance_global))
    assert_array_equal(np.abs(Win.sum(axis=0)), rows % 2)
    assert abs(Win.sum()) <= 1 or not balance_global


def test_binary_balanced_is_orthogonal_at_a_power_of_two():
    Win = feed("binary_balanced", 64, 63)
    assert_array_equal(Win.T @ Win, 64 * np.eye(63))


@pytest.mark.parametrize("count", [1, 2, 13, 14, 15, 762, 768, 2001])  # six 9s start at 762
def test_digits_of_pi(count):
    assert digits_of_pi(count).tolist() == machin_digits(count)


@pytest.mark.parametrize(("rows", "columns"), TALL[:-1])
@pytest.mark.parametrize("rule", ["none", "regular", "irrational"])
def test_minimal_signs(rows, columns, rule):
    digits, expected = machin_digits(rows * columns + 4), np.empty((rows, columns))
    for t, (j, i) in enumerate(np.ndindex(columns, rows)):
        negative = {"none": False, "regular": t % 3 == 2, "irrational": digits[4 + t] % 2}[rule]
        expected[i, j] = -0.5 if negative else 0.5
    options = {"weight": 0.5, "sign_rule": rule, "strides": 3, "start": 4}
    assert_array_equal(feed("minimal_init", rows, columns, **options), expected)
    blocks = feed("weighted_init", rows, columns) != 0
    assert_array_equal(feed("weighted_minimal", rows, columns, **options), expected * blocks)


@pytest.mark.parametrize("name", ["minimal_init", "weighted_minimal"])
def test_random_minimal_signs(name):
    Win = feed(name, 9000, 2, sign_rule="bernoulli", positive_prob=0.8)
    assert (Win[Win != 0] > 0).mean() == pytest.approx(0.8, abs=0.02)


def test_minimal_init_draws_as_bernoulli_does():
    assert_array_equal(feed("minimal_init", 9, 4, weight=1), feed("bernoulli", 9, 4))


def test_random_and_random_binary():
    assert_array_equal(feed("random", 50, 3), feed("uniform", 50, 3))
    signs = feed("random_binary", 3000, 3, input_scaling=300)
    assert set(signs.flat) == {-300, 300}
    assert (signs > 0).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("rows", "gamma"), [(10, 0.5), (11, 0.3), (127, 0.9), (9, 0), (9, 1)])
def test_informed_init(rows, gamma):
    for seed in range(20):
        Win = feed("informed_init", rows, 5, model_in_size=2, gamma=gamma, seed=seed)
        assert np.count_nonzero(Win[:, :3]) == math.floor(rows * gamma)
        assert np.count_nonzero(Win[:, 3:]) == math.floor(rows * (1 - gamma))
        assert np.count_nonzero(Win, axis=1).max() == 1
        assert np.abs(Win).max() <= 0.1
        assert Win.any(axis=0).all() or gamma in (0, 1)


def test_chain_of_neurons_input():
    Win = feed("chain_of_neurons_input", 12, 3, features=3, weights=[1, -2, 3])
    assert_array_equal(Win, np.kron(np.diag([1, -2, 3]), np.eye(4, 1)))
    assert_array_equal(feed("chain_of_neurons_input", 3, 3, weights=2), 2 * np.eye(3))


@pytest.mark.parametrize(("rows", "columns"), TALL)
def test_opposite_anchors(rows, columns):
    expected = np.zeros((rows, columns))
    for j in range(columns):
        anchor = round(j * rows / columns)
        expected[(anchor + rows // 2) % rows, j] = -1
        expected[anchor, j] = 1
    expected *= 3 / np.linalg.norm(expected, axis=0)
    assert_allclose(feed("opposite_anchors", rows, columns, input_scaling=3), expected)
    assert_allclose(feed("opposite_anchors", rows, columns, gain=3), expected)


@pytest.mark.parametrize("signed", ["allpos", "alt_ring", "alt_inputs"])
@pytest.mark.parametrize("taper", ["flat", "triangle", "cosine"])
@pytest.mark.parametrize("window", [1, 2, 7, 8, 500, 0.3, 1.0])
def test_ring_window(window, taper, signed):
    for rows, columns in SHAPES:
        core, expected = max(1, round(0.7 * rows)), np.zeros((rows, columns))
        width = min(window, core) if isinstance(window, int) else max(1, round(window * core))
        for j, t in np.ndindex(columns, width):
            unit = (j * core // columns + t - (width % 2 == 0)) % core
            x = 2 * t / (width - 1) - 1 if width > 2 else 0
            size = {"flat": 1, "triangle": 1 - abs(x), "cosine": 1 + math.cos(math.pi * x)}[taper]
            expected[unit, j] = (
                size * (-1) ** {"allpos": 0, "alt_ring": unit, "alt_inputs": j}[signed]
            )
        Win = feed("ring_window", rows, columns, c=0.7, window=window, taper=taper, signed=signed)
        assert_allclose(Win, expected / np.linalg.norm(expected, axis=0), atol=1e-14)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_dendrocycle_input(rows, columns):
    core = max(1, round(0.4 * rows))
    Win = feed("dendrocycle_input", rows, columns, c=0.4, draw_width=0.2)
    assert_array_equal(Win, feed("dendrocycle_input", rows, columns, C=core, draw_width=0.2))
    assert_array_equal(Win.any(axis=1), np.arange(rows) < core)
    assert np.count_nonzero(Win) == max(core, columns)
    links = np.count_nonzero(Win, axis=0)
    assert links.min() >= max(1, links.max() - 1)
    assert (np.diff(np.nonzero(Win)[1]) >= 0).all()
    assert np.abs(Win).max() <= 0.2


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("binary_balanced", {"step": 0}, "step must be at least 1, got 0"),
        ("chain_of_neurons_input", {}, "multiple of 4, got 10. Use 12"),
        ("chain_of_neurons_input", {"features": 3}, "features must .* 4, got 3. Leave it out"),
        ("chain_of_neurons_input", {"weights": [1, 2]}, r"each of 4 inputs, got \(1.0, 2.0\)"),
        ("chebyshev", {"k": 4}, "k must be above 2 and below 4, got 4"),
        ("chebyshev", {"p": 1.5}, "p must be above 0 and at most 1, got 1.5"),
        ("chebyshev", {"q": 0}, "q must not be 0"),
        ("chessboard", {"scaling": 2}, "Did you mean 'input_scaling'"),
        ("dendrocycle_input", {}, "one of c and C, got c=None and C=None. Give"),
        ("dendrocycle_input", {"c": 0.5, "C": 5}, "one of c and C, got c=0.5 and C=5"),
        ("dendrocycle_input", {"C": 11}, "C must be at most 10, got 11"),
        ("informed_init", {}, "model_in_size must be below .* 4, got None. Give"),
        ("informed_init", {"model_in_size": 4}, "model_in_size must be below .* 4, got 4"),
        ("informed_init", {"model_in_size": 1, "gamma": 1}, "column 3 of Win empty"),
        ("logistic_mapping", {"logistic_parameter": 99}, "logistic_parameter=99.0. Keep"),
        ("minimal_init", {"sign_rule": "irational"}, "Did you mean 'irrational'"),
        ("minimal_init", {"sign_rule": "irrational", "start": 10**8}, "Lower start"),
        ("opposite_anchors", {"gain": 1, "input_scaling": 2}, "synonyms. Give only one"),
        ("ring_window", {"c": 0.5}, "both c and window, got c=0.5 and window=None. Give"),
        ("ring_window", {"c": 0.5, "window": 2.5}, "window must be a whole number, got 2.5"),
        ("ring_window", {"c": 0.5, "window": 2, "taper": "hann"}, "taper='hann' is unknown"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Reservoir(10, 4, feedback_initializer=(name, options))


@pytest.mark.parametrize("name", ["opposite_anchors", "weighted_init", "weighted_minimal"])
def test_fewer_units_than_inputs(name):
    with pytest.raises(ValueError, match=f"{name}'s number of units must be at least 4, got 3"):
        feed(name, 3, 4)
