"""Draws spectra.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from echocast import Reservoir
from echocast.weights import get_recurrent_initializer

FAMILIES = [
    "signed_permutation",
    "erdos_renyi",
    "regular",
    "cycle_jumps",
    "ring_chord",
    "dendrocycle",
]

figure, axes = plt.subplots(2, 6, figsize=(13, 4.4), sharey="row", layout="constrained")
for name, (top, bottom) in zip(FAMILIES, axes.T, strict=True):
    spec = get_recurrent_initializer(name, rescale=True)
    W = Reservoir(200, topology=spec, spectral_radius=1, seed=0, sparse=False).W
    eigenvalues = np.linalg.eigvals(W)
    top.add_patch(plt.Circle((0, 0), 1, fill=False, color="0.8"))
    top.plot(eigenvalues.real, eigenvalues.imag, ".", markersize=3)
    top.set(title=name, aspect="equal", xlim=(-1.1, 1.1), ylim=(-1.1, 1.1))
    bottom.axhline(1, color="0.8")
    bottom.plot(np.linalg.svdvals(W), color="C1")
    bottom.set(xlabel="rank", ylim=(0, 3))
axes[0, 0].set_ylabel("eigenvalues, at radius 1")
axes[1, 0].set_ylabel("singular values")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=80)
