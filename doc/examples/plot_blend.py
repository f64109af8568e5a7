"""
Blend six models, and keep two
==============================

Six regressors are cross-validated once. From their out-of-fold predictions we find
weights, estimate the blend's gain on new data, and see how many models it needs.
"""

# %%
# :class:`~skdiversity.selection.BlendRegressor` cross-validates and weights the models.

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

from skdiversity.selection import BlendRegressor, blend_gain

X, y = make_friedman1(4000, noise=1, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, train_size=600, random_state=0)
models = [
    ("linear", Ridge()),
    ("quadratic", make_pipeline(PolynomialFeatures(), Ridge(0.01))),
    ("splines", make_pipeline(SplineTransformer(), Ridge(0.1))),
    ("neighbours", KNeighborsRegressor()),
    ("extra trees", ExtraTreesRegressor(30)),
    ("booster", GradientBoostingRegressor()),
]
blend = BlendRegressor(models, random_state=0).fit(X, y)
summary = pd.DataFrame({"R²": blend.oof_scores_}).assign(weight=blend.weights_)
summary.round(3)

# %%
# How many models are worth keeping? :func:`~skdiversity.selection.blend_gain`
# cross-validates the choice of weights on those predictions, without refitting.

caps = range(1, 7)
gains = [blend_gain(y, blend.oof_predictions_, max_members=cap) for cap in caps]

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
left.barh([f"{name} ({r2:.2f})" for name, r2 in summary["R²"].items()], blend.weights_)
left.set(xlabel="Weight", ylabel="Model (its own R²)")
right.errorbar(
    caps, [g.gain for g in gains], [g.standard_error for g in gains], marker="o"
)
right.set(xlabel="max_members", ylabel="R² gained over the best model")
plt.show()

# %%
# Two models give the whole gain. They export to a plain ``VotingRegressor``.

vote = blend.set_params(max_members=2).fit(X, y).to_sklearn()
best = dict(models)[summary["R²"].idxmax()].fit(X, y)
print(f"The best single model: R² {best.score(X_test, y_test):.3f}")
print(f"{', '.join(vote.named_estimators_)}: R² {vote.score(X_test, y_test):.3f}")
