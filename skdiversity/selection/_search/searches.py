"""The table of searches: what each accepts and promises."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from skdiversity._core.validation import check_count, check_option, check_real
from skdiversity.selection._search import greedy, orderings
from skdiversity.selection._search.best import best, best_in_class
from skdiversity.selection._search.clustering import clustering
from skdiversity.selection._search.genotype import genotype
from skdiversity.selection._search.tabu import tabu
from skdiversity.selection._search.task import Subsets


@dataclass(frozen=True)
class Search:
    """A search: ``run(task, sizes, **options)`` yields one subset for each size.

    ``criterion`` is the one that "auto" stands for. ``accepts`` says which others may
    be named: "any", "scores" (no diversity measure) or "none". A ``nested`` search's
    subsets each begin with the one before. One that ``stops`` can choose its own
    size, and one that ``repeats`` may choose a member again.
    """

    run: Callable[..., Subsets]
    criterion: str = "accuracy"
    accepts: Literal["any", "scores", "none"] = "none"
    nested: bool = True
    stops: bool = True
    repeats: bool = False


SEARCHES = {
    "best": Search(best, "accuracy", "scores"),
    "best_in_class": Search(best_in_class, "accuracy", "scores"),
    "forward": Search(greedy.forward, "brier", "any"),
    "backward": Search(greedy.backward, "brier", "any"),
    "backfitting": Search(greedy.backfitting, "brier", "any", nested=False),
    "replacement": Search(greedy.replacement, "brier", "scores", repeats=True),
    "tabu": Search(tabu, "brier", "any", nested=False),
    "clustering": Search(clustering, "accuracy", "scores", nested=False),
    "genotype": Search(genotype, "accuracy", "scores", stops=False),
    "early_stopping": Search(orderings.early_stopping, stops=False),
    "kl": Search(orderings.kl, stops=False),
    "complementariness": Search(orderings.complementariness, stops=False),
    "margin_distance": Search(orderings.margin_distance, stops=False),
    "orientation": Search(orderings.orientation),
    "drep": Search(orderings.drep),
}

_OPTION_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "start": partial(check_option, options=("best", "random")),
    "max_sweeps": check_count,
    "tenure": partial(check_count, low=0),
    "n_steps": check_count,
    "quantile": partial(check_real, low=0, high=1),
    "p": partial(check_real, low=0, high=1, ends="(]"),
    "ratio": partial(check_real, low=0, high=1, ends="(]"),
}


def get_search(name: Any) -> Search:
    return SEARCHES[check_option(name, "search", SEARCHES)]


def check_search_params(name: str, search_params: Any) -> dict[str, Any]:
    """Check options against the keyword-only parameters of the search's function."""
    parameters = inspect.signature(get_search(name).run).parameters.values()
    known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    given = {} if search_params is None else search_params
    if not isinstance(given, Mapping) or any(key not in known for key in given):
        cure = f"Pass a dict with keys among {known}." if known else "It takes none."
        raise ValueError(
            f"search_params={search_params!r} does not suit search={name!r}. {cure}"
        )
    return {
        key: _OPTION_CHECKS[key](value, f"search_params[{key!r}]")
        for key, value in given.items()
    }
