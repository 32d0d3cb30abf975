"""The slow, obvious reference, and shorthand that many tests share."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from echocast import EchoStateNetwork


def network(**keywords):
    return EchoStateNetwork(**{"N_units": 60, "rho": 0.5, "sigma_in": 0.4, "tikh": 1e-4} | keywords)


def waves(rows=600, columns=2, phase=0.0):
    time = np.arange(rows)[:, None] + phase
    return np.sin(time / (5 + np.arange(columns))) * (1 + np.arange(columns)) + 10


def dense(matrix):
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)


def spectral_radius(matrix):
    return np.abs(np.linalg.eigvals(dense(matrix))).max()


def reference_states(W, Win, bias, leak_rate, inputs):
    state, states = np.zeros(len(bias)), []
    for row in inputs:
        state = (1 - leak_rate) * state + leak_rate * np.tanh(W @ state + Win @ row + bias)
        states.append(state)
    return np.array(states)


def reference_run(esn, history, steps=1, exog=None, parameters=()):
    """Features and predictions for rows 1 to len(history) + steps - 1, from public attributes."""
    W, rows, state = dense(esn.W), list(history), np.zeros(esn.N_units)
    features, predictions = [], []
    for target in range(1, len(history) + steps):
        lagged = [rows[max(target - lag, 0)][list(esn.observed_idx)] for lag in esn.lags]
        u = np.concatenate(lagged + ([] if exog is None else [exog[target]]) + [parameters])
        u = (u - esn.shift) / esn.norm
        drive = esn.sigma_in * esn.Win.astype(float) @ np.append(u, esn.bias_in)
        state = (1 - esn.leak_rate) * state + esn.leak_rate * np.tanh(drive + esn.rho * W @ state)
        features.append(np.concatenate([state, u if esn.readout_input else [], [1]]))
        predictions.append(features[-1] @ esn.Wout)
        if target >= len(history):
            rows.append(predictions[-1])
    return np.array(features), np.array(predictions)


def svd_ridge(X, Y, tikh):
    stacked = np.vstack([X, np.sqrt(tikh) * np.eye(X.shape[1])])
    return np.linalg.lstsq(stacked, np.vstack([Y, np.zeros((X.shape[1], Y.shape[1]))]))[0]


def run_python(script, *arguments, **options):
    """What a script prints in a new process, in which this module can be imported."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, cwd=Path(__file__).parent, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
