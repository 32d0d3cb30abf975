"""Damaged and oversized files, and work past the size limits: an error, and never a crash."""

import contextlib
import io
import json
import sys
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from echocast import DivergenceError, EchoStateNetwork, Forecaster, Stream, load
from echocast._storage import archive
from hypothesis import given, settings
from hypothesis import strategies as st
from support import network, run_python, waves

ODD_VALUES = [None, True, -1, 0, 1, 3, 2**31, 2**70, 1e300, 0.5, "", "text", [], [0], [[1, 2]], {}]


@pytest.fixture(scope="module", params=["network", "searched", "stream", "forecaster"])
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.npz"
    keywords = {"N_units": 9, "lags": [1, 2], "observed_idx": [1], "input_parameters": 1}
    if request.param == "searched":
        keywords = {"N_units": 9, "rho": None, "N_func_evals": 2, "calibration": "flow_control"}
        keywords |= {"topology": ("erdos_renyi", {"p": 0.5}), "tikh": 10.0}
    esn = network(**keywords).train(waves(200))
    if request.param == "forecaster":
        Forecaster().fit(pd.Series(waves(9)[:, 0].tolist() * 5)).save(path)
    else:
        (esn.stream().ensemble(2, noise=0.1) if request.param == "stream" else esn).save(path)
    return path, archive.read(path)


def open_and_use(path):
    """It is refused by `load`, or else it works. Valid numbers can still make a loop diverge."""
    try:
        model = load(path)
    except ValueError as error:
        refusal = str(error)
    else:
        with warnings.catch_warnings(), contextlib.suppress(DivergenceError):
            warnings.filterwarnings("ignore", module=__name__)  # ours, which point at the caller
            use(model, path.with_name("again.npz"))
        return
    assert refusal.startswith(f"Cannot load {path}")


def use(model, path):
    model.save(path)
    assert repr(load(path)) == repr(model)
    if isinstance(model, Forecaster):
        assert len(model.summary()) == 1
        assert len(model.predict(2)) == 2
    else:
        assert np.isfinite(model.forecast(2)).all()
    if isinstance(model, EchoStateNetwork):
        assert "units" in model.training_summary()
        assert (model.bo_results is None) == (model.seed_scores is None)
    elif isinstance(model, Stream):
        assert np.isfinite(model.advance(2)).all()


def leaves(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from leaves(value)


@settings(max_examples=150)
@given(place=st.integers(0, 10**6), value=st.sampled_from(ODD_VALUES))
def test_any_value_anywhere_in_the_header(saved, place, value):
    path, arrays = saved
    header = json.loads(str(arrays["header"]))
    series = json.loads(arrays["series"].tobytes()) if "series" in arrays else {}
    places = [*leaves(header), *leaves(series)]
    parent, key = places[place % len(places)]
    parent[key] = value
    if series:
        arrays = arrays | {"series": np.frombuffer(json.dumps(series).encode(), np.uint8)}
    np.savez(path, **arrays | {"header": np.array(json.dumps(header))})
    open_and_use(path)


@given(
    place=st.integers(0, 99),
    shape=st.lists(st.integers(0, 10), max_size=3),
    dtype=st.sampled_from(["f8", "f2", ">f8", "i8", "u1", "c16", "U3", "M8[s]"]),
    value=st.sampled_from([0, 1, 100]),
)
def test_any_array_in_any_entry(saved, place, shape, dtype, value):
    path, arrays = saved
    np.savez(
        path, **arrays | {list(arrays)[place % len(arrays)]: np.full(shape, value).astype(dtype)}
    )
    open_and_use(path)


@given(rows=st.integers(10**10, 2**62))
def test_an_array_that_claims_to_be_huge(tmp_path, rows):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (rows,)}
    )
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as file:
        file.writestr("W.npy", header.getvalue())
    with pytest.raises(ValueError, match="Cannot load"):
        load(tmp_path / "huge.npz")


@pytest.mark.resources
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the process's size from /proc")
def test_under_a_cap_on_memory(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "large.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file,
        file.open("W.npy", "w") as entry,
    ):
        np.save(entry, np.zeros(80_000_000))
    printed = run_python(
        """
        import resource, sys
        from support import *
        from echocast import Reservoir, load

        esn = network().train(waves())
        before = esn.forecast(3)
        cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + 600_000_000
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for call in [
            lambda: esn.forecast(10**8),
            lambda: esn.stream().ensemble(10**7),
            lambda: esn.jacobian(np.ones((2, 10**5)), np.ones((60, 10**5)), with_state=True),
            lambda: network(N_units=20_000).train(waves(30_000)),
            lambda: network(N_units=2_000_000, lags=range(1, 200)).train(waves()),
            lambda: Reservoir(20_000, sparse=False),
            lambda: Reservoir(2000).run(np.zeros(10**6)),
            lambda: load(sys.argv[1]),
        ]:
            try:
                call()
            except ValueError as error:
                print("GB" in str(error))
        esn.stream().advance(10**7, every=1000)
        network(N_units=2_000_000).train(waves(55))
        print(np.array_equal(esn.forecast(3), before))
        """,
        tmp_path / "large.npz",
    )
    assert printed.split() == ["True"] * 9
