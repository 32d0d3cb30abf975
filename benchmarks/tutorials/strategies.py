"""After tutorial 4: one reservoir and 12 Lyapunov times of data under four kinds of validation."""

from echostatenetwork import EchoStateNetwork  # isort: skip

import lorenz  # isort: skip
import numpy as np

DT = 0.02
LYAP = int(lorenz.LYAPUNOV_TIME / DT)
report = lorenz.Report()
data = lorenz.record(22, DT, noise=0.005)[1][: 12 * LYAP]
unseen = lorenz.record(62, DT, noise=0.0)[0][12 * LYAP :]  # longer than the tutorial's test


def horizons(net, steps=6 * LYAP):
    times = []
    for first in lorenz.starts(len(unseen), LYAP + 1 + steps):
        u, r = np.zeros((net.N_dim, 1)), np.zeros((net.N_units, 1))
        for row in unseen[first : first + LYAP]:
            u, r = net.step(row[:, None], r)
        path = np.empty((steps, 3))
        for k in range(steps):
            u, r = net.step(net.outputs_to_inputs(u), r)
            path[k] = u[:, 0]
        truth = unseen[first + LYAP + 1 :][:steps]  # the washout's own last output is not scored
        times.append(lorenz.valid_time(path, truth, unseen.std(axis=0), DT))
    return times


template = EchoStateNetwork(
    data.T,
    dt=DT,
    seed=lorenz.seed_argument(0),
    upsample=1,
    N_units=100,
    N_wash=LYAP,
    noise=1e-2,
    t_train=9 * LYAP * DT,
    t_val=3 * LYAP * DT,
    t_test=0.0,
    N_folds=3,
    N_grid=3,
    N_func_evals=15,
    rho_range=(0.1, 1.0),
    sigma_in_range=(np.log10(0.5), np.log10(5.0)),
    tikh_range=[1e-9, 1e-11],
)

for case, strategy, extra in (
    ("single_shot", EchoStateNetwork._SSV, {}),
    ("walk_forward", EchoStateNetwork._WFV, {}),
    ("k_fold", EchoStateNetwork._KFV, {}),
    ("recycle", None, {"N_folds": 6}),
):
    net = template.copy()
    with report:
        net.train(data, plot_training=False, validation_strategy=strategy, **extra)
    report.add(case, horizons(net))
report.finish()
