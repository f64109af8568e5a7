"""The registry of searches, with the requirements and capabilities of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from skdiversity.selection._search.run import Subsets

Function = Callable[..., Subsets]


@dataclass(frozen=True)
class Search:
    """A search: ``function(run, sizes, **options)`` yields one subset for each size.

    Parameters
    ----------
    criterion : the one that "auto" stands for with classifiers.
    options : for each of the function's own options, ``check(value, name)``.
    accepts : which other criteria may be named; "scores" are all but diversity.
    needs : what it must know of each member, as ``select_members`` names it.
    stops : whether it can choose its own size, which ``sizes=[None]`` asks for.
    repeats : whether it may choose a member again.
    needs_classes : whether it counts right and wrong votes, which regressors lack.
    """

    function: Function
    criterion: str = "accuracy"
    options: dict[str, Callable[[Any, str], Any]] = field(default_factory=dict)
    accepts: Literal["any", "scores", "none"] = "none"
    needs: Literal["kinds", "genotypes", "distributions", None] = None
    stops: bool = True
    repeats: bool = False
    needs_classes: bool = False


SEARCHES: dict[str, Search] = {}


def register(*args: Any, **kwargs: Any) -> Callable[[Function], Function]:
    """Enter a function in the table under its name, with the fields of ``Search``."""

    def enter(function: Function) -> Function:
        SEARCHES[function.__name__] = Search(function, *args, **kwargs)
        return function

    return enter
