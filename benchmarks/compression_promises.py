"""Students of monotone teachers, and of teachers with a log link.

With ``--cache`` it goes on where it stopped; delete the files ``monotone-*`` and
``deviance-*`` there to measure a changed library.
"""

import tempfile
from pathlib import Path

import numpy as np
from compression_peers import cached, metric, split
from harness import REGRESSION_SETS, options, show
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, mean_tweedie_deviance
from threadpoolctl import threadpool_limits

from skdiversity.compression import CompressedClassifier, CompressedRegressor

CONSTRAINTS = {
    "california": {"MedInc": 1, "HouseAge": 1, "AveOccup": -1},
    "adult": {"educational_num": 1, "capital_gain": 1, "hours_per_week": 1},
}
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
SETTINGS = {"n_estimators": 300, "learning_rate": 0.05, "n_jobs": 1, "verbose": -1}
N_CURVES, N_POINTS = 500, 60


def monotone_teacher(kind, name, X):
    """Return an unfitted booster with the data set's constraints."""
    signs, regression = CONSTRAINTS[name], name in REGRESSION_SETS
    if kind == "LightGBM":
        signs = [signs.get(column, 0) for column in X]
        model = LGBMRegressor if regression else LGBMClassifier
        return model(monotone_constraints=signs, **SETTINGS)
    if regression:
        return ensemble.HistGradientBoostingRegressor(monotonic_cst=signs)
    return ensemble.HistGradientBoostingClassifier(monotonic_cst=signs)


def wrong_curves(model, name, X):
    """Return the share of curves, along one constrained column, that ever turn back."""
    rows, wrong = X.iloc[np.repeat(np.arange(N_CURVES), N_POINTS)], []
    for column, sign in CONSTRAINTS[name].items():
        values = np.unique(X[column])
        steps = np.quantile(values, np.linspace(0, 1, N_POINTS))
        sweep = rows.assign(**{column: np.tile(steps, N_CURVES)})
        is_regression = name in REGRESSION_SETS
        curves = model.predict(sweep) if is_regression else model.predict_proba(sweep)
        curves = curves.reshape(N_CURVES, N_POINTS, -1)[:, :, -1]
        wrong.append((sign * np.diff(curves) < 0).any(axis=1))
    return np.mean(wrong)


def monotone(kind, name, seed, folder):
    """Return the teacher's score, then score and wrong curves with and without."""
    X, X_test, y, y_test = split(name, folder, seed)
    teacher = monotone_teacher(kind, name, X).set_params(random_state=seed).fit(X, y)
    scorer = get_scorer(metric(name))
    compressor = (
        CompressedRegressor if name in REGRESSION_SETS else CompressedClassifier
    )
    results = [scorer(teacher, X_test, y_test)]
    for signs in None, {}:
        small = compressor(FrozenEstimator(teacher), 4000, monotonic_cst=signs)
        small.set_params(random_state=seed).fit(X, y)
        results += scorer(small, X_test, y_test), wrong_curves(small, name, X_test)
    return results


def deviance(objective, name, seed, folder):
    """Return the bytes that "auto" takes, and its deviance over the teacher's."""
    X, X_test, y, y_test = split(name, folder, seed)
    teacher = LGBMRegressor(objective=objective, **SETTINGS).fit(X, y)
    results, power = [], POWERS[objective]
    theirs = mean_tweedie_deviance(y_test, teacher.predict(X_test), power=power)
    for link in "auto", "identity":
        small = CompressedRegressor(FrozenEstimator(teacher), link=link)
        small.set_params(random_state=seed).fit(X, y)
        ours = mean_tweedie_deviance(y_test, small.predict(X_test), power=power)
        results += small.n_bytes_, ours / theirs - 1
    return results


def over_splits(function, kind, name, options):
    """Return a row of results for each split."""
    results = []
    for seed in options.seeds:
        key = function.__name__, kind, name, seed
        arguments = kind, name, seed, options.data
        results.append(cached(options.cache, key, lambda a=arguments: function(*a)))
        print(*key, np.round(results[-1], 4).tolist(), flush=True)
    return np.array(results)


def monotone_rows(options):
    """Yield a row for each data set and monotone teacher."""
    for name in CONSTRAINTS:
        for kind in "LightGBM", "HistGradientBoosting":
            means = 100 * over_splits(monotone, kind, name, options).mean(axis=0)
            yield {
                "Data": name,
                "Teacher": kind,
                "Its score": f"{means[0]:.2f}",
                "Student": f"{means[1]:.2f}",
                "Wrong curves": f"{means[2]:.3g}%",
                "Unconstrained": f"{means[3]:.2f}",
                "Its wrong curves": f"{means[4]:.0f}%",
            }


def deviance_rows(options):
    """Yield a row for each data set and objective."""
    for name in "diamonds", "bikeshare":
        for objective in POWERS:
            results = over_splits(deviance, objective, name, options)
            means = results.mean(axis=0)
            yield {
                "Data": name,
                "Objective": objective,
                "Bytes": f"{means[0]:,.0f}",
                "Deviance": f"{means[1]:+.1%}",
                "Worst split": f"{results[:, 1].max():+.1%}",
                "Identity: bytes": f"{means[2]:,.0f}",
                "Its deviance": f"{means[3]:+.0%}",
            }


TABLES = {"compression_monotone": monotone_rows, "compression_deviance": deviance_rows}

if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--cache", type=Path, help="folder that keeps each result")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001, 1002])
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        arguments.cache = arguments.cache or Path(scratch)
        for title in arguments.tables:
            show(title, list(TABLES[title](arguments)), arguments.save)
