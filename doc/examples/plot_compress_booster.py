"""
Compress a booster to a kilobyte
================================

A booster is fitted on a frame with string columns and missing values. We compress it to
1,000 bytes, measure the loss in AUC, and export the result as bytes and as C.
"""

# %%
# Synthetic customer churn data.

import lzma
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import RocCurveDisplay
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skdiversity.compression import CompressedClassifier
from skdiversity.tree import CompactModel

rng, n = np.random.default_rng(0), 12_000
X = pd.DataFrame(
    {
        "plan": rng.choice(["free", "solo", "team"], n),
        "town": rng.choice(["Graz", "Lyon", "Oslo", "Porto", "Turin"], n),
        "age": np.where(rng.random(n) < 0.15, np.nan, rng.integers(18, 80, n)),
        "visits": rng.poisson(5, n),
        "spent": rng.lognormal(3, 1, n).round(2),
    }
)
risk = (
    2.5 * ((X["plan"] == "free") & (X["visits"] < 5))
    + 1.5 * X["town"].isin(["Lyon", "Porto"])
    - 0.05 * X["age"].fillna(10)
    - 0.9 * np.log(X["spent"]) * (X["plan"] != "team")
)
y = np.where(rng.random(n) < expit(risk + 1), "leaves", "stays")
X, X_val, X_test = X[:6000], X[6000:8000], X[8000:]
y, y_val, y_test = y[:6000], y[6000:8000], y[8000:]
X.head()

# %%
# The teacher is the whole Pipeline. Only predictions are used, so XGBoost, LightGBM,
# CatBoost or a stack would also work. ``X_val`` is held out from both models, so their
# scores are comparable.

coder = make_column_transformer(
    (OneHotEncoder(), ["plan", "town"]), remainder="passthrough"
)
teacher = make_pipeline(coder, HistGradientBoostingClassifier(random_state=0)).fit(X, y)
small = CompressedClassifier(
    FrozenEstimator(teacher), max_bytes=1000, scoring="roc_auc", random_state=0
).fit(X, y, X_val=X_val, y_val=y_val)
print(f"AUC: teacher {small.teacher_score_:.3f}, student {small.student_score_:.3f}")

# %%
# Only the bytes need to be deployed. They include the categories and the labels, so the
# loaded model takes the raw frame, without an encoder.

data = small.model_.to_bytes()
model = CompactModel.from_bytes(data)
print(model)
print(model.predict(X_test.head()))

# %%
# The sizes, and the ROC curves on the test set:

pickled = pickle.dumps(teacher)
sizes = {
    "teacher's pickle": len(pickled),
    "under xz": len(lzma.compress(pickled)),
    "student's file": len(data),
}
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
left.bar_label(left.bar(list(sizes), sizes.values(), log=True), fmt="{:,.0f}")
left.set(ylabel="Bytes", ylim=(100, 1e6))
for name, fitted in {"teacher": teacher, "student": model}.items():
    leaves = fitted.predict_proba(X_test)[:, 0]
    RocCurveDisplay.from_predictions(
        y_test, leaves, pos_label="leaves", name=name, ax=right
    )
plt.show()

# %%
# The same model as one C99 file, without heap allocation. Its header comment explains
# how to encode a row. :meth:`~skdiversity.tree.CompactModel.encode` gives test inputs.

source = model.to_c("churn")
print(source[: source.index("*/") + 2])
print(model.encode(X_test.head(2)))
