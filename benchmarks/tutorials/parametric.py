"""After tutorial 2: one network for five Rayleigh numbers, tried at one of them and between."""

from echostatenetwork import EchoStateNetwork  # isort: skip

import lorenz  # isort: skip
import numpy as np

DT = 0.02
LYAP = int(lorenz.LYAPUNOV_TIME / DT)
seed = lorenz.seed_argument(0)
report = lorenz.Report()

rayleighs = np.array([[28.0, 31.0, 34.0, 37.0, 40.0]])
runs = np.stack(
    [lorenz.record(100, DT, 0.02, value, seed=k)[1] for k, value in enumerate(rayleighs[0])]
)

net = EchoStateNetwork(
    y=np.zeros((3, 1)),
    dt=DT,
    input_parameters=rayleighs,
    upsample=2,
    N_units=200,
    N_wash=10,
    noise=1e-2,
    t_train=80 * LYAP * DT,
    t_val=3 * LYAP * DT,
    t_test=6 * LYAP * DT,
    N_folds=6,
    N_grid=6,
    N_func_evals=30,
    rho_range=(0.2, 0.95),
    sigma_in_range=(-2, 2),
    tikh_range=[1e-9, 1e-10],
    **({"seed": seed} if seed else {}),
)
print("inputs:", net.N_dim_in, "of which parameters:", net._n_param(rayleighs))
print("searches the parameter's scale:", net.optimize_parameter_normalization)
with report:
    net.train(runs, add_noise=True, plot_training=False)
print(f"the parameter enters as (p - {net.shift[-1]:.3g}) / {net.norm[-1]:.3g}")


def run(history, rayleigh, steps):
    """Return steps + 1 rows: the washout's last output, then the closed loop's."""
    kept = net.input_parameters
    net.input_parameters = np.array([[rayleigh]])
    r = np.zeros((net.N_units, 1))
    for row in history:
        u, r = net.step(np.append(row, rayleigh), r)  # a flat input beside a column state
    path = np.empty((steps + 1, net.N_dim))
    path[0] = u.squeeze()
    for k in range(steps):
        u, r = net.step(net.outputs_to_inputs(full_state=u), r)
        path[k + 1] = u.squeeze()
    net.input_parameters = kept
    return path


steps = 6 * int(LYAP * DT / net.dt_ESN)
for case, rayleigh in (("seen_34", 34.0), ("unseen_35.5", 35.5)):
    # Skip what training saw: at 34 the first 100 Lyapunov times are the training trajectory.
    both = lorenz.record(160, DT, 0.02, rayleigh, seed=10)
    clean, measured = (x[100 * LYAP :: net.upsample] for x in both)
    times, errors = [], []
    for first in lorenz.starts(len(clean), net.N_wash + steps + 1):
        now = first + net.N_wash
        path, truth = run(measured[first:now], rayleigh, steps), clean[now : now + steps + 1]
        errors.append(net.compute_nRMSE(truth, path, norm=np.ptp(truth, axis=0)))
        times.append(lorenz.valid_time(path, truth, clean.std(axis=0), net.dt_ESN))
    print(f"{case}: median compute_nRMSE {np.median(errors):.3f}")
    report.add(case, times)
report.finish()
