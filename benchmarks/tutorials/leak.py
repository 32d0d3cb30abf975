"""After tutorial 3: finely sampled Lorenz 63 at four leak rates, then with the rate searched."""

from echostatenetwork import EchoStateNetwork  # isort: skip

import lorenz  # isort: skip
import numpy as np

DT = 0.005
LYAP = int(lorenz.LYAPUNOV_TIME / DT)
report = lorenz.Report()
data = lorenz.record(75, DT, noise=0.01)[1][: 65 * LYAP]
unseen = lorenz.record(115, DT, noise=0.0)[0][65 * LYAP :]  # longer than the tutorial's test
settings = {
    "seed": lorenz.seed_argument(1),
    "upsample": 1,
    "N_units": 100,
    "N_wash": 50,
    "noise": 1e-2,
    "t_train": 55 * LYAP * DT,
    "t_val": 5 * LYAP * DT,
    "t_test": 0.0,
    "N_folds": 6,
    "N_grid": 3,
    "rho_range": (0.2, 1.0),
    "sigma_in_range": (-3, 0),
    "tikh_range": [1e-9, 1e-11],
}


def horizons(net, steps=8 * LYAP):
    times = []
    for first in lorenz.starts(len(unseen), net.N_wash + steps):
        now = first + net.N_wash
        r = np.zeros((net.N_units, 1))
        for row in unseen[first:now]:
            r = net.step(row[:, None], r)[1]
        u = unseen[now - 1][:, None]  # this tutorial feeds the last true row a second time
        path = np.empty((steps, 3))
        for k in range(steps):
            u, r = net.step(net.outputs_to_inputs(u), r)
            path[k] = u[:, 0]
        times.append(lorenz.valid_time(path, unseen[now : now + steps], unseen.std(axis=0), DT))
    return times


usual = ["rho", "sigma_in", "tikh"]
for rate in (1.0, 0.5, 0.2, 0.05):
    net = EchoStateNetwork(
        data.T,
        dt=DT,
        leak_rate=rate,
        hyperparameters_to_optimize=list(usual),
        N_func_evals=12,
        **settings,
    )
    with report:
        net.train(data, plot_training=False)
    report.add(f"leak_{rate}", horizons(net))

net = EchoStateNetwork(
    data.T, dt=DT, hyperparameters_to_optimize=[*usual, "leak_rate"], N_func_evals=30, **settings
)
with report:
    net.train(data, plot_training=False)
print(net.training_summary())
report.add("leak_searched", horizons(net))

trace = net.bo_results
column = trace["hp_names"].index("leak_rate")
best_so_far = np.minimum.accumulate(trace["func_vals"])
for point, loss, best in zip(trace["x_iters"], trace["func_vals"], best_so_far, strict=True):
    print(f"tried leak {point[column]:.2f}: loss {loss:.3f}, best yet {best:.3f}")
print(f"kept leak {net.leak_rate:.2f}")
report.finish()
