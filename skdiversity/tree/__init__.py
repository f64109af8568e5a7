"""Small trees, and the compact model in which they are deployed."""

from skdiversity._core.storage import publish
from skdiversity.tree._compact import CompactModel

__all__ = ["CompactModel"]

publish(globals())
