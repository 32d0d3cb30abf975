"""Tables and shapes that do not fit a field or a feature map are a ValueError."""

import numpy as np
import pytest
from kernel_cases import DTYPES, JOBS, Network, Runs

pytestmark = pytest.mark.parametrize("dtype", DTYPES)


def rebuilt(network, **changes):
    parts = dict(zip(["reads", "writes", "shares", "others"], network.field, strict=True))
    return network.precision.Network(*network.arguments, field=tuple((parts | changes).values()))


def test_entries_outside_the_field(kernels, dtype):
    network = Network(kernels, dtype, patches=3)  # 13 inputs and 6 columns
    for name, values in {"reads": [-2, 13, 2**32], "writes": [-1, 6, 2**32]}.items():
        for value in values:
            table = getattr(network, name).copy()
            table[-1, -1] = value
            with pytest.raises(ValueError, match="outside its field"):
                rebuilt(network, **{name: table})


def test_a_column_that_no_patch_predicts(kernels, dtype):
    network = Network(kernels, dtype, patches=3)
    with pytest.raises(ValueError, match="column"):
        rebuilt(network, writes=np.array([[0, 1], [2, 3], [4, 4]]))


@pytest.mark.parametrize("name", ["reads", "writes"])
def test_tables_of_other_shapes_and_types(kernels, name, dtype):
    network = Network(kernels, dtype, patches=3)
    table = getattr(network, name)
    wrong = [table[:0], table[1:], table[:, 1:], table[:, :0], table[0], table[None], table.T]
    wrong += [table.repeat(2, 0), table.repeat(2, 1), table.astype("i4"), table * 1.0]
    for value in [*wrong, table.tolist(), None]:
        with pytest.raises(ValueError, match="must"):
            rebuilt(network, **{name: value})


def test_no_patches(kernels, dtype):
    network = Network(kernels, dtype, patches=3)
    with pytest.raises(ValueError, match="cover the columns"):
        rebuilt(network, reads=network.reads[:0], writes=network.writes[:0])


def test_tables_are_copied_whatever_their_strides(kernels, dtype):
    case = Runs(kernels, dtype=dtype, patches=3)
    reads, writes = np.asfortranarray(case.reads), case.writes[::-1].copy()[::-1]
    case.kernel = rebuilt(case, reads=reads, writes=writes)
    reads[:] = writes[:] = 0
    case.check(["closed_loop"])


def test_reservoirs_that_do_not_fit(kernels, dtype):
    network = Network(kernels, dtype, patches=3, sharing="own reservoirs")
    others = network.field[3]
    for changes in {"shares": True}, {"others": others[:1]}, {"others": others * 2}:
        with pytest.raises(ValueError, match="each has its own"):
            rebuilt(network, **changes)
    for keywords in {"units": 12}, {"reach": 4}:
        other = Network(kernels, dtype, patches=3, **keywords).arguments[:4]
        with pytest.raises(ValueError, match="of one size"):
            rebuilt(network, others=[others[0], other])
    matrix, Win, bias, leak = others[1]
    for other in (None, Win, bias, 1), (matrix, Win[1:], bias, 1), (matrix, Win, bias[1:], leak):
        with pytest.raises(ValueError, match=r"must|needs a recurrence"):
            rebuilt(network, others=[others[0], other])


def test_an_unknown_feature_map(kernels, dtype):
    network = Network(kernels, dtype)
    with pytest.raises(ValueError, match="linear, squared or quadratic"):
        network.precision.Network(*network.arguments, features="cubic")


def test_weights_of_other_shapes(kernels, dtype):
    network = Network(kernels, dtype, patches=3, sharing="own readouts", features="quadratic")
    Wout, usual_range = network.Wout, network.usual_range
    for weights in Wout[:1], Wout.repeat(2, 0), Wout[:, : 13 + 5 + 1], Wout.repeat(3, 2):
        with pytest.raises(ValueError, match="weights must"):
            network.precision.Readout(network.kernel, weights, usual_range, 9)
    with pytest.raises(ValueError, match="usual_range must"):
        network.precision.Readout(network.kernel, Wout, usual_range[:, :2], 9)


@pytest.mark.parametrize(
    "changes",
    [
        {"patches": 2},
        {"patches": 0},
        {"sharing": "own readouts"},
        {"features": "quadratic"},
        {"reach": 6},
        {"units": 0},
    ],
    ids=str,
)
def test_the_readout_of_another_network(kernels, changes, dtype):
    case = Runs(kernels, dtype=dtype, patches=3)
    case.readout = Network(kernels, dtype, **{"patches": 3} | changes).readout
    for job in JOBS[1:]:
        with pytest.raises(ValueError, match="another network"):
            case.run(job)


def test_a_readout_fits_the_order_of_every_reservoir(kernels, dtype):
    keywords = {"dtype": dtype, "patches": 2, "units": 127, "sharing": "own reservoirs"}
    case = Runs(kernels, form=["dense", "shift"], **keywords)
    case.readout = Network(kernels, form="dense", **keywords).readout
    with pytest.raises(ValueError, match="another network"):
        case.run("open_loop")


def test_states_and_kept_features_of_other_shapes(kernels, dtype):
    case = Runs(kernels, steps=4, dtype=dtype, patches=3, features="quadratic")
    shapes = {"state": (1, 39), "states": (1, 12, 13), "inputs": (1, 12, 20)}
    for name, shape in [
        ("state", (1, 13)),
        *(("states", shape) for shape in [(1, 4, 13), (1, 4, 39), (1, 12, 39)]),
        *(("inputs", (1, 12, width)) for width in [0, 4, 6, 13, 21]),
        ("inputs", (1, 4, 20)),
    ]:
        state, *kept = (np.zeros(each, dtype) for each in (shapes | {name: shape}).values())
        rows = case.series, case.start, case.exog
        with pytest.raises(ValueError, match=f"{name} must"):
            case.kernel.drive(state, case.window, 4, rows, *kept, 1)
        with pytest.raises(ValueError, match=f"{name} must"):
            case.kernel.track(case.readout(), state, case.window, 4, rows, (None, *kept), 1)
