"""The report's time beside the forest's own predict: 200 trees, 10,000 rows.

The target is at most ten times predict. Plots are drawn only for the HTML page,
whose time is shown apart.
"""

import copy

from harness import best_time, load, options, show
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from skdiversity.inspection import diversity_report


def measure(title, forest, X, y, n_rows, repeat):
    X_fit, X, y_fit, y = train_test_split(X, y, test_size=n_rows, random_state=0)
    forest.fit(X_fit, y_fit)
    diversity_report(forest, X[:300], y[:300]).to_html()  # compile and import
    predict, _ = best_time(lambda: forest.predict(X), repeat)
    seconds, report = best_time(lambda: diversity_report(forest, X, y), repeat)
    # A copy has no plots yet.
    html, _ = best_time(lambda: copy.copy(report).to_html(), repeat)
    return {
        "Forest": title,
        "predict (s)": f"{predict:.3f}",
        "Report (s)": f"{seconds:.3f}",
        "Report / predict": f"{seconds / predict:.1f}",
        "HTML page with plots (s)": f"{html:.2f}",
    }


def main():
    parser = options(__doc__)
    parser.add_argument("--trees", type=int, default=200)
    parser.add_argument("--rows", type=int, default=10_000, help="at most 15,000")
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_args()
    letter = load("letter", args.data)
    synthetic = make_classification(20_000, n_informative=10, random_state=0)
    rows = [
        measure(
            f"{name}, {trees}",
            RandomForestClassifier(args.trees, random_state=0, **settings),
            *data,
            args.rows,
            args.repeat,
        )
        for name, data in {"letter, 26 classes": letter, "2 classes": synthetic}.items()
        for trees, settings in {"full trees": {}, "depth 8": {"max_depth": 8}}.items()
    ]
    show("report", rows, args.save)


if __name__ == "__main__":
    main()
