"""One-row prediction: a forest pruned to 20 trees, against a plain forest of 20."""

import pandas as pd
from harness import best_time, load, options, show
from sklearn.ensemble import RandomForestClassifier

from skdiversity.selection import ForestCompressor, OverproduceAndSelect

CALLS = 200


def microseconds(model, row):
    seconds, _ = best_time(lambda: [model.predict(row) for _ in range(CALLS)])
    return 1e6 * seconds / CALLS


def main():
    args = options(__doc__).parse_args()
    X, y = load("digits")
    rows = []
    for kind, table in {
        "array": X,
        "DataFrame": pd.DataFrame(X).add_prefix("x"),
    }.items():
        plain = RandomForestClassifier(20, random_state=0).fit(table, y)
        for selector in (OverproduceAndSelect, ForestCompressor):
            pruned = selector(RandomForestClassifier(200), 20, random_state=0)
            pruned.fit(table, y)
            assert (pruned.predict(table) == pruned.to_sklearn().predict(table)).all()
            ours, theirs = (microseconds(model, table[:1]) for model in (pruned, plain))
            rows.append(
                {
                    "Selector": selector.__name__,
                    "Input": kind,
                    "Ours, µs": f"{ours:.0f}",
                    "Plain forest, µs": f"{theirs:.0f}",
                    "Times as fast": f"{theirs / ours:.0f}",
                }
            )
    show("latency", rows, args.save)


if __name__ == "__main__":
    main()
