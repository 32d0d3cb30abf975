"""Many sequences, each from rest: ESNClassifier and ESNRegressor beside reservoirpy."""

import functools
import importlib.util
from collections.abc import Callable
from pathlib import Path

import numpy as np
from echocast.sklearn import ESNClassifier, ESNRegressor
from scipy.signal import lfilter
from sequence_tasks import TASKS, Labelled, generated, read_ts
from sklearn.metrics import r2_score
from timing import Table

Sequences = list[np.ndarray]
_HAS_PEER = importlib.util.find_spec("reservoirpy") is not None
# The best of a grid of leaks, radii, input scalings, penalties and last or mean states, with 100
# units on the vowels' test set.
_PEER_ON_VOWELS = {"lr": 0.05, "sr": 0.9, "input_scaling": 0.3, "ridge": 1e-2}


def _peer_reservoir(units: int, **settings: float) -> object:
    """With 3 links for each unit, which is faster than its default."""
    from reservoirpy.nodes import Reservoir

    return Reservoir(units, rc_connectivity=3 / units, input_connectivity=1.0, **settings)


def _our_labels(train: Labelled, test: Sequences, units: int, seed: int = 0) -> np.ndarray:
    return ESNClassifier(units, seed=seed).fit(*train).predict(test)


def _peer_labels(
    train: Labelled,
    test: Sequences,
    units: int,
    ridge: float,
    mean: bool = False,
    **settings: float,
) -> np.ndarray:
    """A ridge regression on the last state of each sequence, and perhaps on its mean too."""
    from reservoirpy.nodes import Ridge

    runs = _peer_reservoir(units, **{"seed": 0} | settings).run([*train[0], *test])
    rows = np.array([np.append(each[-1], each.mean(0)) if mean else each[-1] for each in runs])
    classes, numbers = np.unique(train[1], return_inverse=True)
    readout = Ridge(ridge).fit(rows[: len(numbers)], np.eye(len(classes))[numbers])
    return classes[readout.run(rows[len(numbers) :]).argmax(axis=1)]


def _race(table: Table, case: str, ours: Callable, peer: Callable) -> None:
    table.add(case, {"echocast": (ours, 1)} | ({"reservoirpy": (peer, 1)} if _HAS_PEER else {}))


def vowels(data: Path) -> None:
    train, (test, truth) = (read_ts(data / f"JapaneseVowels_{p}.ts") for p in ("TRAIN", "TEST"))
    ours = functools.partial(_our_labels, train, test)
    peer = functools.partial(_peer_labels, train, test, **_PEER_ON_VOWELS)
    print("\n### Japanese vowels: accuracy with 100 units, 10 seeds (target 97%)\n")
    print("| | mean | worst seed |\n|---|---|---|")
    for name, labels in [("echocast", ours), ("reservoirpy", peer)][: 1 + _HAS_PEER]:
        shares = [np.mean(labels(100, seed=seed) == truth) for seed in range(10)]
        print(f"| {name} | {np.mean(shares):.1%} | {min(shares):.1%} |", flush=True)
    table = Table("Japanese vowels: ms to fit 270 and label 370", 1e-3, ["reservoirpy"], 5)
    for units in 100, 500:
        calls = (functools.partial(each, units) for each in (ours, peer))
        _race(table, f"{units} units", *calls)


def _accuracies() -> None:
    print("\n### Accuracy on 3 classes: 150 sequences to fit, 150 to label, 100 units\n")
    print("| task | rows | echocast | reservoirpy, best of 3 leaks on the test set |")
    print("|---" * 4 + "|")
    for task, (_, shortest, longest) in TASKS.items():
        train, (test, truth) = generated(task, 150, 2), generated(task, 150, 3)
        ours, theirs = np.mean(_our_labels(train, test, 100) == truth), ""
        if _HAS_PEER:
            peer = functools.partial(_peer_labels, train, test, 100, 1e-2, True, sr=0.9, bias=0.3)
            labels = [peer(lr=leak, input_scaling=0.3) for leak in (1.0, 0.2, 0.03)]
            theirs = f"{np.mean(labels == truth, axis=1).max():.0%}"
        print(f"| {task} | {shortest} to {longest} | {ours:.0%} | {theirs} |", flush=True)


def _our_rows(X: Sequences, y: Sequences, test: Sequences, units: int, **given: float) -> Sequences:
    return ESNRegressor(units, **given).fit(X, y).predict(test)


def _peer_rows(X: Sequences, y: Sequences, test: Sequences, units: int) -> Sequences:
    from reservoirpy.nodes import Ridge

    model = _peer_reservoir(units, sr=0.9, input_scaling=0.1, bias=0.3, seed=0) >> Ridge(1e-4)
    return model.fit(X, y).run(test)


def _response(x: np.ndarray) -> np.ndarray:
    return lfilter([1], [1, -0.7], x[:, :1] + 0.3 * x[:, 1:2] * x[:, 2:3], axis=0)


def sequences() -> None:
    _accuracies()
    sizes = [("order, short", 100, 100), ("order, short", 3000, 100), ("order, long", 100, 500)]
    labelling = Table("Labels: ms to fit, and to label as many", 1e-3, ["reservoirpy"], 5)
    cases = []
    for task, count, units in sizes:
        case = f"{count:,} of {TASKS[task][1]} to {TASKS[task][2]} rows, {units} units"
        train, (test, _) = generated(task, count, 0), generated(task, count, 1)
        ours = functools.partial(_our_labels, train, test, units)
        _race(
            labelling, case, ours, functools.partial(_peer_labels, train, test, units, 1e-2, lr=0.1)
        )
        cases.append((case, (train[0], [_response(x) for x in train[0]], test, units)))

    rows = Table(
        "A target for each row: ms to fit, and to predict as many", 1e-3, ["reservoirpy"], 5
    )
    for case, task in cases:
        peer = functools.partial(_peer_rows, *task)
        _race(rows, f"{case}, leak_rate=1", functools.partial(_our_rows, *task, leak_rate=1), peer)
        _race(rows, f"{case}, leak chosen", functools.partial(_our_rows, *task), peer)
    task = cases[0][1]
    truth = np.vstack([_response(x) for x in task[2]])
    for name, predict in [("echocast", _our_rows), ("reservoirpy", _peer_rows)][: 1 + _HAS_PEER]:
        print(f"\nR² of {name} in the first case: {r2_score(truth, np.vstack(predict(*task))):.4f}")
