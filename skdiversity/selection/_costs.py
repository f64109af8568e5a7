"""Check what each member costs, and a budget for their total."""

from typing import Any

import numpy as np

from skdiversity._core.labels import as_array, show_labels
from skdiversity._core.validation import check_real
from skdiversity._predictions import by_name


def check_costs(costs: Any, names: list[Any] | None, size: int) -> np.ndarray:
    """Return a copy of the costs in the members' order, or ones."""
    if costs is None:
        return np.ones(size)
    costs = as_array(by_name(costs, names, "costs"), "costs")
    costs = np.array(costs.tolist())  # numbers may be boxed as objects
    is_valid = costs.dtype.kind in "biuf" and (np.isfinite(costs) & (costs >= 0)).all()
    if not is_valid or costs.shape != (size,):
        raise ValueError(
            f"costs must hold one number for each of the {size} members, none "
            f"negative, NaN or infinite; got {show_labels(costs.ravel())}."
        )
    return costs.astype(np.float64)


def check_budget(
    costs: Any, budget: Any, names: list[Any] | None, size: int
) -> tuple[np.ndarray, float]:
    """Return the costs, and a budget that covers at least one member."""
    if costs is None or budget is None:
        raise ValueError(
            "costs and budget must be passed together. Pass the cost of each member as "
            "costs, and the maximum total cost as budget."
        )
    costs = check_costs(costs, names, size)
    if check_real(budget, "budget", 0) < costs.min():
        raise ValueError(
            f"budget={budget!r} is too small for any member: the cheapest costs "
            f"{costs.min():g}. Increase budget, and check that it is in the same unit "
            "as costs."
        )
    return costs, float(budget)
