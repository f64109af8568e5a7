"""What each hand-written hash, sort or kernel saves, in the job that needs it most.

The job runs as it is, and then with a plain numpy call in the place of that code.
"""

from functools import partial
from unittest.mock import patch

import harness
import numpy as np
from sklearn.ensemble import RandomForestClassifier

from skdiversity._core import labels
from skdiversity.members import predict_members, predict_members_proba
from skdiversity.metrics import q_statistic
from skdiversity.selection import select_members
from skdiversity.selection._criteria import ranking, space, votes


def add_matches(table, rows, labels, amounts, counts, totals):
    totals += amounts @ (table[rows] == labels[:, None])


def cases(X, names):
    """Yield the code, a job, what to replace and its plain replacement."""
    y = np.unique(names, return_inverse=True)[1]
    forest = RandomForestClassifier(200, min_samples_leaf=5, random_state=0)
    forest.fit(X[::2], y[::2])
    said, probas = predict_members(forest, X), predict_members_proba(forest, X)
    words = np.unique(names).astype("U8")
    yield (
        "hash of labels",
        "mean Q, of strings",
        partial(q_statistic, words[y], words[said]),
        patch.object(labels, "_factorize_by_sample", labels._factorize_sorted),
    )
    for criterion in "brier", "accuracy":
        yield (
            "kernels for sparse probabilities",
            f"select 20, criterion {criterion}",
            partial(select_members, y, probas, 20, criterion=criterion),
            patch.object(space, "sparse_residuals", lambda *args: None),
        )
    yield (
        "kernel that counts votes",
        "select 20, backward search",
        partial(select_members, y, said, 20, search="backward"),
        patch.object(votes, "_add_matches", add_matches),
    )
    is_vowel = np.isin(np.unique(names), list("AEIOU"))
    binary = np.stack([probas @ ~is_vowel, probas @ is_vowel], axis=2)
    yield (
        "radix sort",
        "select 20, by AUC",
        partial(select_members, is_vowel[y].astype(int), binary, 20, scoring="roc_auc"),
        patch.object(ranking, "_sort_by_level", lambda keys, bits: keys.sort(axis=1)),
    )


def measure(X, y):
    """Yield the rows of the table."""
    for code, title, job, replaced in cases(X, y):
        job()
        ours, result = harness.best_time(job, 3)
        with replaced:
            job()
            plain, expected = harness.best_time(job, 3)
        np.testing.assert_allclose(result, expected)
        yield {
            "Code": code,
            f"Job, 200 members on {len(y):,} rows": title,
            "With it (s)": f"{ours:.3f}",
            "With numpy (s)": f"{plain:.3f}",
            "Times as fast": f"{plain / ours:.1f}",
        }


if __name__ == "__main__":
    arguments = harness.options(__doc__).parse_args()
    rows = list(measure(*harness.load("letter", arguments.data)))
    harness.show("kernels", rows, arguments.save)
