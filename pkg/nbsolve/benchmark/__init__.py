"""`nbsolve.bench`: tasks x policies x models x repeats, each from a fresh copy."""

from nbsolve.benchmark.running import bench

__all__ = ["bench"]
