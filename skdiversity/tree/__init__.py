"""Small trees: growing them, and the compact model that ships them."""

from skdiversity._core.storage import publish
from skdiversity.tree._compact import CompactModel

__all__ = ["CompactModel"]

publish(globals())
