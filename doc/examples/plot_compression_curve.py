"""
How small can the model be?
===========================

A forest and a booster learn the same regression. A compression curve shows what each
budget of bytes keeps of their scores.
"""

# %%
# Both are scored on rows that neither they nor their students learn from.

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
# Where a band reaches its dashed line, these rows cannot tell the student from its
# teacher. A small student can pass a noisy teacher, as it has no room for the noise;
# with more bytes it comes back to the teacher's line. The booster's curve as a table:

pd.DataFrame(display.curve.to_table()).round(3)

# %%
# Pass the budget that you choose to
# :class:`~skdiversity.compression.CompressedRegressor`, which also learns from the rows
# that were held out here.
