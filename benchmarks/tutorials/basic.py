"""After tutorial 1: two seeds that see all of Lorenz 63, then one that sees only x and z."""

from echostatenetwork import EchoStateNetwork  # isort: skip

import lorenz  # isort: skip
import numpy as np

DT = 0.02
LYAP = int(lorenz.LYAPUNOV_TIME / DT)
seed = lorenz.seed_argument(0)
report = lorenz.Report()
clean, measured = lorenz.record(300, DT, noise=0.02)


def horizons(net, seen):
    """The tutorial leaves forecasts to train's plots; these use its docs' loop instead."""
    truth, inputs = (x[150 * LYAP :: net.upsample] for x in (clean, measured))
    steps = 8 * LYAP // net.upsample
    times = []
    for first in lorenz.starts(len(truth), net.N_wash + steps):
        now = first + net.N_wash
        r = np.zeros((net.N_units, 1))
        for row in inputs[first:now, seen]:
            u, r = net.step(row[:, None], r)
        path = [u[:, 0]]
        while len(path) < steps:
            u, r = net.step(net.outputs_to_inputs(u), r)
            path.append(u[:, 0])
        target = truth[now : now + steps]
        times.append(lorenz.valid_time(np.array(path), target, clean.std(axis=0), net.dt_ESN))
    return times


template = EchoStateNetwork(
    y=np.zeros((3, 1)),
    dt=DT,
    upsample=2,
    N_units=50,
    Win_type="sparse",
    N_wash=10,
    noise=1e-2,
    t_train=55 * LYAP * DT,
    t_val=5 * LYAP * DT,
    t_test=10 * LYAP * DT,
    N_folds=8,
    N_grid=5,
    N_func_evals=30,
    rho_range=(0.2, 0.95),
    sigma_in_range=(-2, 2),
    tikh_range=[1e-9, 1e-10],
)

for case, offset in (("full_first_seed", 0), ("full_second_seed", 252)):
    net = template.copy()
    net.seed = seed + offset
    with report:
        net.train(measured[15 * LYAP : 80 * LYAP], add_noise=True, plot_training=False)
    report.add(case, horizons(net, [0, 1, 2]))

# As in the tutorial, the record is longer here while t_train stays as it was.
net = template.copy()
net.N_folds = 12
net.rho_range = (0.4, 0.95)
net.observed_idx = [0, 2]
if seed:
    net.seed = seed
with report:
    net.train(measured[15 * LYAP : 140 * LYAP], add_noise=True, plot_training=False)
report.add("partial", horizons(net, [0, 2]))
report.finish()
