"""Scripts written for echostatenetwork, under both packages; and models handed both ways."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from echocast import EchoStateNetwork
from task import series

SCRIPTS = Path(__file__).with_name("tutorials")
SEEDS = (0, 1, 2)


def _run(script: str, package: str, seed: int) -> tuple[float, list[float]]:
    """The seconds that it searched, and its horizons. Only the import is changed."""
    text = (SCRIPTS / script).read_text().replace("from echostatenetwork ", f"from {package} ")
    paths = [str(SCRIPTS), *sys.path]
    # echostatenetwork's small products are fastest on one thread.
    environment = {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-W", "ignore", "-c", text, str(seed)]
    output = subprocess.check_output(command, env=os.environ | environment, text=True)
    result = json.loads(output.splitlines()[-1])
    return result["search_seconds"], list(result["horizons"].values())


def tutorials() -> None:
    if not importlib.util.find_spec("echostatenetwork"):
        print("\ntutorials needs echostatenetwork.")
        return
    print(f"\n### Its tutorials: means over {len(SEEDS)} seeds, and over each script's cases\n")
    print("| script | our horizon | theirs | our seconds | theirs | ratio (target 30) |")
    print("|---" * 6 + "|")
    for script in "basic.py", "parametric.py", "leak.py", "strategies.py":
        (ours, far), (theirs, their_far) = (
            map(np.mean, zip(*(_run(script, package, seed) for seed in SEEDS), strict=True))
            for package in ("echocast", "echostatenetwork")
        )
        cells = f"{far:.2f} | {their_far:.2f} | {ours:.2f} | {theirs:.1f} | {theirs / ours:.0f}"
        print(f"| {script} | {cells} |", flush=True)


def takeover() -> None:
    """Each kind of model comes over and goes back, and one of ours goes over."""
    if not importlib.util.find_spec("echostatenetwork"):
        print("\ntakeover needs echostatenetwork.")
        return
    from echostatenetwork import EchoStateNetwork as Theirs

    rows, worst = series(6, 1400), 0.0
    segments = rows.reshape(2, 700, 6)
    given = {"N_units": 60, "upsample": 1, "rho": 0.5, "sigma_in": 0.4, "tikh": 1e-3}
    given |= {"t_train": 500, "t_val": 100, "hyperparameters_to_optimize": [], "verbose": False}
    parametric = {
        "input_parameters": np.array([[0.7, 0.9]]),
        "optimize_parameter_normalization": False,
    }
    patches = {"patch_size": 2, "halo": 1, "readout_input": False}
    kinds = [
        {},
        {"Win_type": "dense", "readout_input": True, "leak_rate": 0.4, "connect": 5},
        {"Win_type": "sparse_dense_bias", "norm_method": "std", "bias_out": np.array([0.3])},
        {"norm_method": None, "observed_idx": [2, 0]},
        parametric,
        parametric | {"readout_input": "params", "param_in_reservoir": False},
        patches,
        patches | {"periodic": False, "shared": False},
    ]
    for keywords in kinds:
        theirs = Theirs(rows.T, **given | keywords)
        theirs.train(segments, plot_training=False)
        ours = EchoStateNetwork.from_arrays(theirs.to_arrays())
        pairs = [(theirs, ours), (Theirs.from_arrays(ours.to_arrays()), ours)]
        if keywords.get("readout_input") != "params":
            own = EchoStateNetwork(rows.T, **given | keywords).train(segments)
            pairs.append((Theirs.from_arrays(own.to_arrays()), own))
        for pair in pairs:
            first, second = (_by_steps(each, rows[:200], 50) for each in pair)
            worst = max(worst, np.abs(first - second).max())
    print(f"\n{len(kinds)} kinds of model, both ways: {worst:.1e} apart in 50 steps (target 1e-8)")


def _by_steps(esn: EchoStateNetwork, history: np.ndarray, steps: int) -> np.ndarray:
    if esn.input_parameters is not None:
        esn.input_parameters = np.array([[0.8]])
    state, rows = np.zeros((esn.N_r, 1)), []
    for row in history:
        prediction, state = esn.step(esn.outputs_to_inputs(row[:, None]), state)
    for _ in range(steps):
        rows.append(prediction)
        prediction, state = esn.step(esn.outputs_to_inputs(prediction), state)
    return np.array(rows)
