"""Speed of the measures beside other ways to the same values, from labels to result."""

import tracemalloc
from itertools import combinations

import numpy as np
from deslib.util.diversity_batch import Q_statistic
from harness import best_time, options, show
from sklearn.metrics import cohen_kappa_score

from skdiversity.metrics import pair_counts, pairwise_diversity, q_statistic

N_CLASSES = 10
NAMES = np.array([f"class {k}" for k in range(N_CLASSES)])


def simulate(n_members, n_samples):
    """Return int64 labels, and members that tend to find the same rows hard."""
    rng = np.random.default_rng(0)
    y = rng.integers(N_CLASSES, size=n_samples)
    ease = rng.beta(4, 2, n_samples)
    y_pred = np.empty((n_samples, n_members), np.int64)
    for rows in np.array_split(np.arange(n_samples), 20):
        shape = len(rows), n_members
        knows = rng.random(shape) < ease[rows, None]
        y_pred[rows] = np.where(
            knows, y[rows, None], rng.integers(N_CLASSES, size=shape)
        )
    return y, y_pred


def forms(y, y_pred, strings):
    """Yield the same input as users bring it."""
    yield "int64, C order", y, y_pred
    yield "int64, Fortran order", y, np.asfortranarray(y_pred)
    if strings:
        yield "strings", NAMES[y], NAMES[y_pred]


def deslib_q(y, by_member):
    """DESlib's fastest route: one batch call per member, each pair once."""
    members = range(len(by_member) - 1)
    values = [Q_statistic(y, by_member[i], by_member[i + 1 :]) for i in members]
    return np.concatenate(values).mean()


def kappa_loop(by_member):
    matrix = np.eye(len(by_member))
    for i, j in combinations(range(len(by_member)), 2):
        matrix[i, j] = matrix[j, i] = cohen_kappa_score(by_member[i], by_member[j])
    return matrix


def product_tables(y, y_pred):
    right = (y_pred == y[:, None]).astype(np.float32)
    a = right.T @ right  # numpy sees the symmetry, and computes one half
    b = a.diagonal()[:, None] - a
    return a, b, b.T, len(y) - a - b - b.T


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare(task, y_pred, form, peer, theirs, function):
    """Time our function, check that it gives the peer's values, and return a row."""
    their_time, expected = theirs
    our_time, found = best_time(function, 10)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    return {
        "Task": task,
        "Members x rows": "{1:,} x {0:,}".format(*y_pred.shape),
        "Labels": form,
        "Peer": peer,
        "Peer (ms)": f"{their_time * 1e3:,.0f}",
        "Ours (ms)": f"{our_time * 1e3:,.1f}",
        "Speed-up": f"{their_time / our_time:,.1f}",
    }


def mean_q(form, y, y_pred):
    by_member = np.ascontiguousarray(y_pred.T)  # the peer's best layout, not timed
    theirs = best_time(lambda: deslib_q(y, by_member), 3)
    return compare(
        "Mean Q", y_pred, form, "DESlib", theirs, lambda: q_statistic(y, y_pred)
    )


def label_kappa(form, y_pred, theirs):
    return compare(
        "Label kappa, all pairs",
        y_pred,
        form,
        "cohen_kappa_score loop, on int64",
        theirs,
        lambda: pairwise_diversity(None, y_pred, "label_kappa"),
    )


def oracle_tables(form, y, y_pred):
    """Return a row of times and a row of peak memory."""
    ours, peer = (lambda: pair_counts(y, y_pred)), (lambda: product_tables(y, y_pred))
    row = compare(
        "Oracle tables", y_pred, form, "float32 product", best_time(peer, 3), ours
    )
    return row, {
        **{key: row[key] for key in ("Task", "Members x rows", "Labels")},
        "float32 product (MB)": f"{peak_megabytes(peer):,.0f}",
        "Ours (MB)": f"{peak_megabytes(ours):,.0f}",
    }


def threads(task, y_pred, function):
    """Alternate one thread and two, as a virtual machine's speed drifts."""
    times = []
    for _ in range(7):
        one, expected = best_time(lambda: function(1), 1)
        two, found = best_time(lambda: function(2), 1)
        np.testing.assert_array_equal(found, expected)
        times.append((one, two))
    one, two = np.median(times, axis=0)
    return {
        "Task": task,
        "Members x rows": "{1:,} x {0:,}".format(*y_pred.shape),
        "One thread (ms)": f"{one * 1e3:,.0f}",
        "Two threads (ms)": f"{two * 1e3:,.0f}",
        "Speed-up": f"{one / two:.2f}",
    }


def both_threaded(n_members):
    y, y_pred = simulate(n_members, 100_000)
    tasks = {
        "Oracle tables": lambda n: pair_counts(y, y_pred, n_jobs=n),
        "Label kappa, all pairs": lambda n: pairwise_diversity(
            None, y_pred, "label_kappa", n_jobs=n
        ),
    }
    return [threads(task, y_pred, function) for task, function in tasks.items()]


def main():
    parser = options(__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the members")
    args = parser.parse_args()
    if args.quick and args.save:
        parser.error("--quick only checks that the script works: drop --save")
    shrink = 10 if args.quick else 1

    y, y_pred = simulate(200 // shrink, 10_000)
    speed = [mean_q(*form) for form in forms(y, y_pred, strings=True)]
    by_member = np.ascontiguousarray(y_pred.T)
    loop = best_time(lambda: kappa_loop(by_member), 1)
    speed += [
        label_kappa(form, p, loop) for form, _, p in forms(y, y_pred, strings=True)
    ]

    y, y_pred = simulate(1000 // shrink, 100_000)
    tables = [oracle_tables(*form) for form in forms(y, y_pred, strings=False)]
    show("measures_speed", speed + [times for times, _ in tables], args.save)
    show("measures_memory", [memory for _, memory in tables], args.save)

    rows = [row for size in (1000, 3000) for row in both_threaded(size // shrink)]
    show("measures_threads", rows, args.save)


if __name__ == "__main__":
    main()
