"""Convert categories to text, and normalise that text for lenient matching."""

import re
from typing import Any

import numpy as np

_DECIMAL = re.compile(r"([+-]?)([0-9]+)(?:\.([0-9]*))?")
_TRUTH_VALUES = {"true": "1", "false": "0"}  # as spell writes True and False


def spell(category: Any) -> str:
    """Return a category's text, which is the same for 1, 1.0 and True."""
    if isinstance(category, int | float | np.number | np.bool_):
        whole = float(category).is_integer()
        return str(int(category)) if whole else repr(float(category))
    return str(category)


def normalize(text: str) -> str:
    """Normalise a text's case and whitespace, and a number's redundant zeros."""
    text = " ".join(text.casefold().split())
    text = _TRUTH_VALUES.get(text, text)
    if not (number := _DECIMAL.fullmatch(text)):
        return text
    sign, whole, fraction = number.groups("")
    digits = f"{whole.lstrip('0') or 0}.{fraction.rstrip('0')}"
    return sign.lstrip("+") + digits.rstrip(".")


def parses(value: Any) -> bool:
    """Tell whether ``float`` takes this value."""
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def spells_number(text: str) -> bool:
    """Tell whether ``spell`` gives this text for some number."""
    return parses(text) and (
        (text.isdecimal() and text[0] != "0") or spell(float(text)) == text
    )
