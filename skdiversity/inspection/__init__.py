"""See an ensemble: a report, plots, and what pruning or resampling would show."""

from skdiversity._core.storage import publish
from skdiversity.inspection._pruning_curve import PruningCurve, pruning_curve

__all__ = ["PruningCurve", "pruning_curve"]

publish(globals())
