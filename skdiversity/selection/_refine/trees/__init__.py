"""Refine some of a pool's trees into a small random forest."""

from skdiversity.selection._refine.trees.refiner import forest_refiner

__all__ = ["forest_refiner"]
