"""
How small can the model be?
===========================

A forest and a booster are fitted on the same regression task. A compression curve shows
the score of each one's compressed model at several byte budgets.
"""

# %%
# The teachers and their students are scored on a held-out validation set.

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

from skdiversity.inspection import CompressionCurveDisplay

X, y = make_friedman1(3000, noise=1, random_state=0)
teachers = {
    "forest": RandomForestRegressor(50),
    "booster": HistGradientBoostingRegressor(),
}
_, ax = plt.subplots(layout="constrained")
for name, teacher in teachers.items():
    display = CompressionCurveDisplay.from_estimator(
        teacher,
        X,
        y,
        max_bytes=[125, 250, 500, 1000, 2000, 4000],
        random_state=0,
        ax=ax,
        name=name,
    )
plt.show()

# %%
# Where a band reaches its dashed line, the student is within sampling error of its
# teacher. A small student can beat an overfitted teacher, as it lacks the capacity to
# fit the noise; with more bytes it converges to the teacher. The booster's curve:

pd.DataFrame(display.curve.to_table()).round(3)

# %%
# Pass the budget that you choose to
# :class:`~skdiversity.compression.CompressedRegressor`, which also refits on the rows
# that were held out here.
