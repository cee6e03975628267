"""Compiles kernels through Apache TVM into host code with the device's arithmetic."""

from .program import Program, layout_of, run

__all__ = ["Program", "layout_of", "run"]
