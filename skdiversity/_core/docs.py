"""Parts of docstrings that several public objects share, written once."""

import re
import textwrap
from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented")

# The two main references that the library implements.
_SOURCES = {
    "kuncheva": """
        L. I. Kuncheva, "Measures of Diversity in Combining Classifiers", lecture
        slides, Vietri sul Mare, 2002.
    """,
    "connolly": """
        J.-F. Connolly, E. Granger and R. Sabourin, "On the Correlation Between
        Genotype and Classifier Diversity".
    """,
}


def shared_docs(**blocks: str) -> Callable[[Documented], Documented]:
    """Return a decorator that replaces each docstring line ``$name`` by that block."""

    def block(match: re.Match[str]) -> str:
        text = (_SOURCES | blocks)[match[2]]
        return textwrap.indent(textwrap.dedent(text).strip(), match[1])

    def fill(item: Documented) -> Documented:
        if item.__doc__:  # python -OO strips docstrings
            item.__doc__ = re.sub(r"(?m)^( *)\$(\w+)$", block, item.__doc__)
        return item

    return fill
