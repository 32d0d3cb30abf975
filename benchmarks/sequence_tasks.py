"""Sequences to label: generated tasks of many kinds, and a reader of .ts files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

Labelled = tuple[list[np.ndarray], np.ndarray]
Rng = np.random.Generator


def read_ts(path: Path) -> Labelled:
    """A line for each sequence: its columns and then its label, with colons between."""
    lines = path.read_text(encoding="utf-8").partition("@data")[2].split()
    fields = [line.split(":") for line in lines]
    sequences = [np.array([column.split(",") for column in row[:-1]], float).T for row in fields]
    return [rows.copy() for rows in sequences], np.array([row[-1] for row in fields])


def _pitch(rng: Rng, label: int, rows: int) -> np.ndarray:
    """A noisy tone of any phase, with a period of 8, 9 or 10 rows."""
    return np.sin(2 * np.pi * np.arange(rows) / (8 + label) + rng.uniform(0, 7)) + rng.normal(
        0, 0.5, rows
    )


def _waveform(rng: Rng, label: int, rows: int) -> np.ndarray:
    """A slow sine, square or sawtooth wave, of any phase and of equal power."""
    phase = np.arange(rows) / rng.uniform(50, 80) + rng.random()
    sine = np.sin(2 * np.pi * phase)
    waves = 2**0.5 * sine, np.sign(sine), 12**0.5 * (phase % 1 - 0.5)
    return waves[label] + rng.normal(0, 0.5, rows)


def _spectrum(rng: Rng, label: int, rows: int) -> np.ndarray:
    """Noise with one of three autocorrelations, and equal power."""
    pole = 0.3 + 0.2 * label
    return lfilter([(1 - pole**2) ** 0.5], [1, -pole], rng.normal(size=rows))


def _order(rng: Rng, label: int, rows: int) -> np.ndarray:
    """A bump in each of three columns, in an order that the label sets."""
    centres = np.roll(np.array([0.2, 0.5, 0.8]) + rng.uniform(-0.1, 0.1, 3), label)
    time = np.linspace(0, 1, rows)[:, None]
    return np.exp(-(((time - centres) / 0.04) ** 2)) + rng.normal(0, 0.3, (rows, 3))


def _cue(rng: Rng, label: int, rows: int) -> np.ndarray:
    """Only the first five rows tell."""
    values = rng.normal(size=(rows, 3))
    values[:5, label] += 2
    return values


def _ending(rng: Rng, label: int, rows: int) -> np.ndarray:
    """Only the last five rows tell."""
    return _cue(rng, label, rows)[::-1]


def _burst(rng: Rng, label: int, rows: int) -> np.ndarray:
    """One short pattern, anywhere in noise."""
    values, at = rng.normal(size=rows), rng.integers(rows - 6)
    values[at : at + 6] += 3 * np.array([[1] * 6, [1, -1] * 3, [1] * 3 + [-1] * 3][label])
    return values


def _coupling(rng: Rng, label: int, rows: int) -> np.ndarray:
    """Of six columns of noise, the second follows the first by 0, 1 or 2 rows."""
    values = rng.normal(size=(rows, 6))
    values[:, 1] = 0.7 * (values[:, 1] + np.roll(values[:, 0], label))
    return values


# Each has three classes, and its shortest and longest length.
TASKS: dict[str, tuple[Callable[[Rng, int, int], np.ndarray], int, int]] = {
    "pitch": (_pitch, 20, 60),
    "waveform": (_waveform, 200, 400),
    "spectrum": (_spectrum, 100, 300),
    "order, short": (_order, 20, 40),
    "order, long": (_order, 400, 800),
    "first rows": (_cue, 50, 150),
    "last rows": (_ending, 50, 150),
    "burst": (_burst, 100, 200),
    "coupling": (_coupling, 50, 150),
}


def generated(task: str, count: int, seed: int) -> Labelled:
    (make, shortest, longest), rng = TASKS[task], np.random.default_rng(seed)
    labels, lengths = np.arange(count) % 3, rng.integers(shortest, longest + 1, count)
    made = [make(rng, label, rows) for label, rows in zip(labels, lengths, strict=True)]
    return [rows.reshape(len(rows), -1).copy() for rows in made], labels
