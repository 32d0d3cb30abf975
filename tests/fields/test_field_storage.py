"""Saving, pickling and copying fields and feature maps, and damaged files."""

import copy
import json
import pickle

import numpy as np
import pytest
from echocast import load
from fields.reference import KINDS, MAPS, field, rms, rows_for, trained, untrained
from numpy.testing import assert_array_equal
from support import run_python


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def twins(thing, path):
    thing.save(path)
    return load(path), pickle.loads(pickle.dumps(thing)), copy.deepcopy(thing)


@pytest.mark.parametrize("kind", KINDS)
def test_a_network_comes_back_whole(kind, path):
    esn = trained(kind)
    for other in twins(esn, path):
        assert (repr(other), other.training_summary()) == (repr(esn), esn.training_summary())
        assert_array_equal(other.forecast(20), esn.forecast(20))
        assert_array_equal(other.stream(state=esn.stream().state).advance(3), esn.forecast(3))
    for other in twins(untrained(kind), path):
        assert_array_equal(other.train(rows_for(kind)).Wout, esn.Wout)


MOVES = {
    "noisy ensemble": lambda stream, rows: stream.observe(rows).ensemble(2, noise=0.01),
    "filter": lambda stream, rows: stream.assimilate(rows, 0.1),
    "learner": lambda stream, rows: stream.learn(rows, 0.99),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(
    ("kind", "sites"),
    [("ring", 12), ("ring", 24), ("own", 12), ("torus", 12), ("nvar ring", 12), ("nvar", 5)],
)
def test_a_stream_goes_on_alike(kind, sites, move, path):
    rows = np.tile(rows_for(kind, 60, seed=1), -(-sites // 12))
    go = MOVES["filter" if (kind, move) == ("own", "learner") else move]

    def continued(stream):
        later = rows[50:] if stream.members == 1 else np.stack([rows[50:]] * 2)
        return go(stream, later).advance(9)

    stream = go(trained(kind).stream(rows[:40]), rows[40:50])
    others = [continued(other) for other in twins(stream, path)]
    assert_array_equal(others, [continued(stream)] * 3)


@pytest.mark.parametrize("kind", ["ring", "quadratic"])
def test_a_loaded_network_filters_alike_and_learns(kind, path):
    esn, rows = trained(kind, dtype="float32"), rows_for(kind, 320)[300:]
    for other in twins(esn, path):
        expected = esn.stream().assimilate(rows, 0.1).forecast(3)
        assert_array_equal(other.stream().assimilate(rows, 0.1).forecast(3), expected)
        assert rms(other.stream().learn(rows).forecast(3) - rows_for(kind, 323)[320:]) < 0.1


@pytest.mark.parametrize(("kind", "sites"), [("ring", 18), ("line", 6), ("torus", (4, 6))])
def test_a_resized_network_comes_back_whole(kind, sites, path):
    esn = trained(kind).resized(sites)
    history = field(40, esn.N_dim)
    for other in twins(esn, path):
        assert repr(other) == repr(esn)
        assert_array_equal(other.forecast(5, history), esn.forecast(5, history))


def test_a_longer_history_leaves_no_trace_in_the_file(path):
    esn, history = untrained().train(field()), field(40, 24)
    size, expected = len(pickle.dumps(esn)), esn.forecast(5, history)
    assert len(pickle.dumps(esn)) == size
    for other in twins(esn, path):
        assert other.N_dim == 12
        assert_array_equal(other.forecast(5, history), expected)


@pytest.mark.parametrize("kind", MAPS)
def test_a_denoising_feature_map_comes_back_whole(kind, path):
    rows = rows_for(kind, 120, noise=0.2)
    esn = untrained(kind, denoise=True).train(rows)
    for other in twins(esn, path):
        assert_array_equal(other.forecast(5, rows[:80]), esn.forecast(5, rows[:80]))


def test_a_new_process_continues_alike(tmp_path):
    things = [trained("cylinder"), trained("nvar"), trained().stream(field(40, 18))]
    paths = [tmp_path / f"{at}.npz" for at in range(3)]
    for thing, path in zip(things, paths, strict=True):
        thing.save(path)
    script = """
        import echocast, sys
        print([echocast.load(path).forecast(3).tolist() for path in sys.argv[1:]])
    """
    assert run_python(script, *paths) == str([thing.forecast(3).tolist() for thing in things])


def test_a_truncated_file_is_refused(path):
    trained().save(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="Cannot load"):
        load(path)


def save_changed(thing, path, change):
    thing.save(path)
    with np.load(path) as file:
        arrays = dict(file)
    header = json.loads(str(arrays["header"]))
    change(header)
    np.savez(path, **arrays | {"header": np.array(json.dumps(header))})


BAD_AXES = [
    *[None, 1, "text", {}, [], [[]], [12, 2, 2, True], [[12, 2, 2]], [[12, 2, 2, True, 1]]],
    *([[sites, 2, 2, True]] for sites in (0, -12, 10, 24, 12.5, 2**70, None, "12")),
    *([[12, patch, 2, True]] for patch in (0, -2, 1, 5, 24, 2**70, None, [2])),
    *([[12, 2, halo, True]] for halo in (-1, 0, 3, 2**31, 2**70, 0.5, None)),
    *([[12, 2, 2, periodic]] for periodic in (None, "text", [])),
    [[12, 2, 2, True], [1, 1, 0, True], [1, 1, 0, True]],
    [[12, 2, 2, True], [0, 1, 0, True]],
]
BAD_HEADERS = [
    *({"layout": {"axes": axes, "shared": True}} for axes in BAD_AXES),
    *({"layout": {"axes": [[12, 2, 2, True]], "shared": flag}} for flag in (False, None, "text")),
    *({"layout": layout} for layout in (None, {}, [], 1, "text", {"shared": True})),
    *({"other_patches": others} for others in (None, 1, "text", [None], [{}], {"a": 1})),
]


@pytest.mark.parametrize("changes", BAD_HEADERS, ids=json.dumps)
def test_a_damaged_layout_is_refused(changes, path):
    save_changed(trained(), path, lambda header: header.update(changes))
    with pytest.raises(ValueError, match="Cannot load"):
        load(path)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("ring", {"readout_features": "quadratic"}),
        ("ring", {"readout_features": "cubic"}),
        ("ring", {"patch_size": "text"}),
        ("ring", {"observed_idx": [0]}),
        ("nvar", {"readout_features": "linear"}),
        ("torus", {"grid_shape": [2, 2, 3]}),
    ],
)
def test_settings_that_contradict_the_weights_are_refused(kind, changes, path):
    save_changed(trained(kind), path, lambda header: header["settings"].update(changes))
    with pytest.raises(ValueError, match="Cannot load"):
        load(path)
