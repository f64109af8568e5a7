"""
The boxes of fuzzy ARTMAP
=========================

Fuzzy ARTMAP covers each class with boxes, which ``boxes_`` gives in the units of the
data. Vigilance limits their size: at 0 a box grows until it causes a misclassification,
and near 1 the network approaches a nearest-neighbour classifier. The shading is the
predicted class.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Rectangle
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from skdiversity.artmap import FuzzyARTMAPClassifier

wine = load_wine()
X, y = wine.data[:, [0, 6]], wine.target
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
colours, markers = ["#0072B2", "#E69F00", "#009E73"], "os^"
xx, yy = np.meshgrid(np.linspace(10.8, 15, 300), np.linspace(0.1, 5.3, 300))

fig, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
for ax, vigilance in zip(axes, [0, 0.75, 0.9], strict=True):
    model = FuzzyARTMAPClassifier(vigilance=vigilance, random_state=0)
    model.fit(X_train, y_train)
    regions = model.predict(np.c_[xx.ravel(), yy.ravel()]).reshape(xx.shape)
    ax.pcolormesh(xx, yy, regions, cmap=ListedColormap(colours), alpha=0.15)
    for (low, high), label in zip(model.boxes_, model.category_labels_, strict=True):
        ax.add_patch(Rectangle(low, *(high - low), fill=False, color=colours[label]))
    for label, (colour, marker) in enumerate(zip(colours, markers, strict=True)):
        rows = X_train[y_train == label]
        ax.scatter(*rows.T, s=12, c=colour, marker=marker, label=f"cultivar {label}")
    ax.set_xlabel("Alcohol")
    ax.set_title(
        f"vigilance {vigilance}: {model.n_categories_} boxes\n"
        f"test accuracy {model.score(X_test, y_test):.2f}"
    )
axes[0].set_ylabel("Flavanoids")
axes[0].legend(loc="upper right")
plt.show()
