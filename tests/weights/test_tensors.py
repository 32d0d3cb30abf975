"""PyTorch's tensors, dtypes and devices, played by stand-ins that refuse what the real ones do."""

import sys
import types

import numpy as np
import pytest
from echocast import Reservoir, load, weights
from numpy.testing import assert_array_equal
from support import dense, network, waves


def named(kind, text, **attributes):
    return type(kind, (), {"__module__": "torch", "__repr__": lambda _: text} | attributes)()


def device(text):
    return named("device", text, type=text.partition(":")[0])


def dtype(text):
    return named("dtype", f"torch.{text}")


class Tensor:
    def __init__(self, values, kind="float64", requires_grad=False, on="cpu"):
        self.values, self.kind, self.requires_grad = np.asarray(values), kind, requires_grad
        self.shape, self.ndim, self.device = self.values.shape, self.values.ndim, device(on)
        self.itemsize = int(kind[-2:]) // 8

    def __len__(self):
        return len(self.values)

    def __array__(self, dtype=None, copy=None):
        return self.numpy()

    def numpy(self, force=False):
        if self.requires_grad and not force:
            raise RuntimeError("it requires grad")
        if self.kind == "bfloat16" or self.device.type != "cpu":
            raise TypeError("NumPy cannot hold it")
        return self.values.astype(self.kind)

    def detach(self):
        return Tensor(self.values, self.kind, on=str(self.device))

    def to_dense(self):
        return self

    def is_floating_point(self):
        return "float" in self.kind

    def float(self):
        return Tensor(self.values, "float32", self.requires_grad)

    def new_tensor(self, values):
        return Tensor(values, self.kind)

    def copy_(self, other):
        assert not self.requires_grad
        self.values[:] = other.values


@pytest.fixture(autouse=True)
def _torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor))


ROWS = np.round(16 * waves(200)) / 16  # exact in every dtype
USES = {
    "inputs": lambda given: Reservoir(5, 2, seed=0).run(given(ROWS)),
    "inputs[1]": lambda given: Reservoir(5, 2, seed=0).run([ROWS, given(ROWS[:9])])[1],
    "inputs ": lambda given: Reservoir(5, 2, seed=0).run([ROWS[0], *map(given, ROWS[:9])]),
    "state": lambda given: Reservoir(2, 2, seed=0).run(ROWS, given(ROWS[3])),
    "topology": lambda given: dense(Reservoir(2, topology=given(ROWS[:2])).W),
    "feedback_initializer": lambda given: Reservoir(4, 2, feedback_initializer=given(ROWS[:4])).Win,
    "spectral_radius": lambda given: dense(Reservoir(3, spectral_radius=given(0.5), seed=0).W),
    "data": lambda given: network().train(given(ROWS)).forecast(3),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("kind", ["float64", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_cpu_tensor_reads_as_an_array(use, kind, requires_grad):
    result = USES[use](lambda values: Tensor(values, kind, requires_grad))
    assert_array_equal(result, USES[use](np.array))


@pytest.mark.parametrize("use", USES)
def test_a_tensor_elsewhere_is_refused(use):
    with pytest.raises(ValueError, match=r"is a tensor on the device 'meta'.*\.cpu\(\)") as caught:
        USES[use](lambda values: Tensor(values, on="meta"))
    assert str(caught.value).startswith(use)


DEVICE_USES = [
    lambda given: Reservoir(3, device=given),
    lambda given: Reservoir(3, topology=("band", {"device": given})),
    lambda given: weights.orthogonal_matrix(3, device=given),
    lambda given: weights.chessboard_feedback(3, 2, device=given),
    lambda given: weights.get_feedback_initializer("normal", device=given),
]


@pytest.mark.parametrize("use", DEVICE_USES)
def test_only_the_cpu_is_a_device(use):
    for given in None, "cpu", "cpu:0", device("cpu"):
        use(given)
    for given, shown in ("cuda", "'cuda'"), (device("cuda:1"), "'cuda:1'"), (0, "0"):
        with pytest.raises(
            ValueError, match=f"device must be 'cpu', got {shown}.*leave device out"
        ):
            use(given)


def test_a_builder_that_takes_a_device_gets_the_cpu():
    Reservoir(3, topology=lambda n, device: Tensor(np.eye(n), on=device))


def test_dtypes():
    assert Reservoir(3, dtype=dtype("float32")).dtype == np.float32
    assert weights.band_matrix(3, dtype=dtype("float64")).dtype == np.float64
    with pytest.raises(ValueError, match=r"'float64' or 'float32', got torch\.float16"):
        Reservoir(3, dtype=dtype("float16"))


def test_a_saved_network_holds_nothing_of_torch(tmp_path):
    values = Tensor(np.linspace(0, 0.5, 60), requires_grad=True)
    options = {"eigenvalues": values, "device": device("cpu"), "dtype": dtype("float32")}
    esn = network(rho=None, topology=("eigen_spectrum", options), dtype=dtype("float32"))
    esn.save(tmp_path / "model.npz")
    assert_array_equal(load(tmp_path / "model.npz").train(ROWS).W, esn.train(ROWS).W)


@pytest.mark.parametrize("kind", ["float64", "float32"])
def test_initializers_fill_arrays_and_tensors(kind):
    feedback = weights.get_feedback_initializer("logistic_mapping")
    expected = weights.logistic_mapping_feedback(99, 2, dtype=kind)
    assert_array_equal(feedback.initialize(np.empty((99, 2), kind)), expected)
    weight = Tensor(np.empty((99, 2)), kind, requires_grad=True)
    assert feedback.initialize(weight) is weight
    assert_array_equal(weight.values, expected)
    cycle = weights.get_recurrent_initializer("simple_cycle")
    assert_array_equal(cycle.initialize(Tensor(np.empty((3, 3)))), dense(cycle.initialize(3)))
    with pytest.raises(ValueError, match="weight is a tensor on the device 'meta'"):
        cycle.initialize(Tensor(np.empty((3, 3)), on="meta"))
