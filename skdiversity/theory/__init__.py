"""The theory of voting: limits, bounds, enumeration and synthetic outputs."""

from skdiversity._core.storage import publish
from skdiversity.theory._kappa_error import kappa_error_bound

__all__ = ["kappa_error_bound"]

publish(globals())
