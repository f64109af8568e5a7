"""Small trees: growing them, and the compact model that ships them."""

from skdiversity._core.storage import publish

__all__: list[str] = []

publish(globals())
