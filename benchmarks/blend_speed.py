"""blend_weights' speed beside AutoGluon, and its exact weights beside scipy's.

The table is synthetic: 40 models in five families, whose errors correlate.
"""

import numpy as np
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
from harness import best_time, options, show
from scipy.optimize import minimize
from scipy.special import expit
from sklearn import metrics

from skdiversity.selection import blend_weights

N_ROWS, N_MODELS, N_STEPS = 100_000, 40, 100
# Our scoring, AutoGluon's, and the function that judges both.
SCORES = {
    "RMSE": ("neg_root_mean_squared_error", "rmse", metrics.root_mean_squared_error),
    "log-loss": ("neg_log_loss", "log_loss", metrics.log_loss),
    "AUC": ("roc_auc", "roc_auc", metrics.roc_auc_score),
}


def make_table(name):
    rng = np.random.default_rng(1000)
    signal = rng.normal(size=N_ROWS)
    errors = rng.normal(size=(N_ROWS, 5))[:, np.arange(N_MODELS) % 5] * 0.4
    errors += rng.normal(size=errors.shape) * rng.uniform(0.2, 0.8, N_MODELS)
    values = signal[:, None] + errors
    if name == "RMSE":
        return signal + rng.normal(0, 0.5, N_ROWS), values
    return (rng.random(N_ROWS) < expit(2 * signal - 2)).astype(int), expit(
        2 * values - 2
    )


def greedy(name):
    (y, table), (scoring, theirs, judge) = make_table(name), SCORES[name]
    task, columns = "regression" if name == "RMSE" else "binary", list(table.T.copy())
    peer = EnsembleSelection(N_STEPS, task, get_metric(theirs, task))
    blend_weights(y[:500], table[:500], scoring=scoring)  # loads the kernels
    ours, weights = best_time(
        lambda: blend_weights(y, table, scoring=scoring, n_steps=N_STEPS),
        5 if name == "RMSE" else 2,
    )
    slow, _ = best_time(lambda: peer.fit(columns, y), 1)
    return {
        "score": name,
        "ours (s)": f"{ours:.3f}",
        "AutoGluon (s)": f"{slow:.1f}",
        "times as fast": f"{slow / ours:.1f}",
        "our score": f"{judge(y, table @ weights):.7f}",
        "AutoGluon's": f"{judge(y, table @ peer.weights_):.7f}",
    }


def exact(name):
    (y, table), (scoring, _, judge) = make_table(name), SCORES[name]
    given = np.where(y[:, None] == 1, table, 1 - table)

    def loss_and_slope(weights):
        if name == "RMSE":
            errors = table @ weights - y
            return errors @ errors / N_ROWS, 2 * errors @ table / N_ROWS
        own = given @ weights
        return -np.log(own).mean(), -(1 / own) @ given / N_ROWS

    ours, weights = best_time(
        lambda: blend_weights(y, table, scoring=scoring, method="exact"), 2
    )
    best = minimize(
        loss_and_slope,
        np.full(N_MODELS, 1 / N_MODELS),
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * N_MODELS,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    loss = judge(y, table @ weights)
    return {
        "loss": name,
        "seconds": f"{ours:.3f}",
        "our loss": f"{loss:.7f}",
        "less that of scipy's SLSQP": f"{loss - judge(y, table @ best.x):.0e}",
    }


if __name__ == "__main__":
    save = options(__doc__).parse_args().save
    show("blend_exact", [exact("RMSE"), exact("log-loss")], save)
    show("blend_speed", [greedy(name) for name in SCORES], save)
