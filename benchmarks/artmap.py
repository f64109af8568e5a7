"""Fuzzy ARTMAP: speed beside artlib, accuracy, known answers and scale."""

import tracemalloc
from functools import partial

import numpy as np
from harness import best_time, load, options, show
from scipy.stats import mode
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from skdiversity.artmap import FuzzyARTMAPClassifier

TEXTBOOK = {"vigilance": 0.0, "choice": 1e-3, "match_tracking": 1e-10}
USUAL_TRAINING_ROWS = {"letter": 16_000, "satimage": 4_435, "shuttle": 43_500}
# Accuracy on circle-in-the-square, by training rows: (one epoch, until learnt).
PUBLISHED = {1_000: (92.5, 95.0), 10_000: (96.7, 98.3), 100_000: (98.0, 99.5)}


def split(name, folder):
    """Return a set's usual split, or a random 75/25 one, with integer labels."""
    X, y = load(name, folder)
    y = np.unique(y, return_inverse=True)[1]
    n = USUAL_TRAINING_ROWS.get(name)
    if n is None:
        order = np.random.default_rng(0).permutation(len(X))
        X, y, n = X[order], y[order], len(X) * 3 // 4
    return X[:n], y[:n], X[n:], y[n:]


def speed(folder):
    """Time both libraries. Ours starts from raw rows, artlib from coded ones."""
    from artlib import FuzzyARTMAP

    for name in ("letter", "satimage", "shuttle", "spam", "digits"):
        X, y, X_test, _ = split(name, folder)
        low, high = X.min(axis=0), X.max(axis=0)
        span = np.where(high > low, high - low, 1)
        units = ((rows.clip(low, high) - low) / span for rows in (X, X_test))
        A, A_test = (np.hstack([a, 1 - a]) for a in units)
        timed = partial(best_time, repeat=5 if name == "letter" else 15)
        for rho in (0.0, 0.9):
            peer = FuzzyARTMAP(rho, TEXTBOOK["choice"], 1.0)
            ours = FuzzyARTMAPClassifier(**TEXTBOOK | {"vigilance": rho}, shuffle=False)
            peer_fit, _ = timed(partial(peer.fit, A, y))
            our_fit, _ = timed(partial(ours.fit, X, y))
            peer_predict, expected = timed(partial(peer.predict, A_test))
            our_predict, predicted = timed(partial(ours.predict, X_test))
            np.testing.assert_array_equal(ours.weights_, peer.module_a.W)
            np.testing.assert_array_equal(predicted, expected)
            yield {
                "Data": name,
                "Vigilance": f"{rho:g}",
                "Categories": f"{ours.n_categories_:,}",
                "Fit (ms)": f"{our_fit * 1e3:.1f}",
                "Fit, times artlib's speed": f"{peer_fit / our_fit:.1f}",
                "Predict (ms)": f"{our_predict * 1e3:.1f}",
                "Predict, times artlib's speed": f"{peer_predict / our_predict:.1f}",
            }


def accuracy(folder):
    """Average five stratified 75/25 splits of the raw data."""
    table = {}
    for name in ("letter", "satimage", "spam", "digits", "vowel", "vehicle"):
        X, y = load(name, folder)
        splitter, runs = StratifiedShuffleSplit(5, test_size=0.25, random_state=0), []
        for seed, (train, test) in enumerate(splitter.split(X, y)):
            models = [
                FuzzyARTMAPClassifier(random_state=seed),
                FuzzyARTMAPClassifier(**TEXTBOOK, random_state=seed),
                make_pipeline(MinMaxScaler(), KNeighborsClassifier(1)),
            ]
            hits = [m.fit(X[train], y[train]).score(X[test], y[test]) for m in models]
            loss = log_loss(y[test], models[0].predict_proba(X[test]))
            runs.append(
                [hits[0], loss, models[0].n_categories_ / len(train), *hits[1:]]
            )
        table[name] = np.mean(runs, axis=0)
    table["mean"] = np.mean(list(table.values()), axis=0)
    headers = (
        "Accuracy",
        "Log-loss",
        "Categories per training row",
        "Accuracy, textbook settings",
        "Accuracy, nearest neighbour",
    )
    for name, values in table.items():
        cells = zip(headers, values, strict=True)
        yield {"Data": name} | {header: f"{value:.3f}" for header, value in cells}


def circle_in_square(n, seed):
    X = np.random.default_rng(seed).random((n, 2))
    return X, ((X - 0.5) ** 2).sum(axis=1) < 0.5 / np.pi


def known_answers(folder):
    def row(task, scores, published="-"):
        spread = f" ± {np.std(scores, ddof=1) * 100:.1f}" if len(scores) > 1 else ""
        measured = f"{np.mean(scores) * 100:.1f}{spread}"
        return {"Task": task, "Accuracy (%)": measured, "Published (%)": published}

    test = circle_in_square(20_000, seed=100)
    for i, (how, epochs) in enumerate([("one epoch", 1), ("until learnt", 100)]):
        model = FuzzyARTMAPClassifier(
            **TEXTBOOK, max_epochs=epochs, bounds=(0, 1), random_state=0
        )
        for n, published in PUBLISHED.items():
            runs = [model.fit(*circle_in_square(n, s)).score(*test) for s in range(10)]
            yield row(f"circle in the square, {n:,} rows, {how}", runs, published[i])

    X, y, X_test, y_test = split("letter", folder)
    model = FuzzyARTMAPClassifier(vigilance=0.9, choice=1, match_tracking=1e-10)
    votes = np.array(
        [model.set_params(random_state=s).fit(X, y).predict(X_test) for s in range(5)]
    )
    yield row("letter, vigilance 0.9, choice 1", (votes == y_test).mean(axis=1))
    yield row("the same, five orders voting", [np.mean(mode(votes).mode == y_test)])


def scale(_):
    """Grow the rows, then the classes, of overlapping blobs in 16 features."""
    for epsilon in (-1e-3, -0.3):
        for n, classes in [(5_000, 20), (50_000, 20), (5_000, 200)]:
            X, y = make_blobs(n, 16, centers=classes, cluster_std=5, random_state=0)
            model = FuzzyARTMAPClassifier(match_tracking=epsilon, random_state=0)
            fit, _ = best_time(partial(model.fit, X, y), repeat=1)
            predict, _ = best_time(partial(model.predict, X[:5_000]), repeat=1)
            tracemalloc.start()
            model.fit(X, y)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield {
                "Match tracking": f"{epsilon:g}",
                "Rows": f"{n:,}",
                "Classes": classes,
                "Categories": f"{model.n_categories_:,}",
                "Fit (s)": f"{fit:.2f}",
                "Fit per row and category (ns)": (
                    f"{fit / n / model.n_categories_ * 1e9:.2f}"
                ),
                "Fit memory (MB)": f"{peak / 1e6:.0f}",
                "Predict 5,000 rows (s)": f"{predict:.3f}",
            }


if __name__ == "__main__":
    parts = {f.__name__: f for f in (speed, accuracy, known_answers, scale)}
    parser = options(__doc__)
    parser.add_argument("--only", choices=parts, help="run one part")
    args = parser.parse_args()
    FuzzyARTMAPClassifier().fit(*circle_in_square(10, 0))  # compile before any timing
    for name in [args.only] if args.only else parts:
        show(f"artmap_{name}", list(parts[name](args.data)), args.save)
