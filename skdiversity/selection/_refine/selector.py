"""The parameter ``refine`` of the selectors."""

from typing import Any

from skdiversity.selection._base import BaseSelector
from skdiversity.selection._pool import FittedPool
from skdiversity.selection._refine import (
    REFINEMENTS,
    Refiner,
    get_refiner,
    natural_refinement,
)


class RefiningSelector(BaseSelector):
    """A selector that refits the kept members according to ``refine``."""

    refine: str | None

    def _check_refine(self) -> None:
        if self.refine is None:
            return
        if not (isinstance(self.refine, str) and self.refine in REFINEMENTS):
            raise ValueError(
                f"Unknown refine {self.refine!r}. Choose one of {REFINEMENTS}, or None."
            )
        if self.refine != "auto" and self.combiner != "auto":
            raise ValueError(
                f"refine={self.refine!r} and combiner={self.combiner!r} both specify "
                "how the kept members are combined. Leave one of them at 'auto'."
            )

    def _imitates(self, pool: FittedPool) -> bool:
        return self.refine is not None and pool.members.booster is not None

    def _refiner(self, pool: FittedPool) -> Refiner:
        refine: Any = self.refine
        if refine == "auto":
            refine = (
                natural_refinement(pool.members) if self.combiner == "auto" else None
            )
        return get_refiner(pool, refine, self.scoring, self.n_jobs, self._say)
