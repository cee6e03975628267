"""Holds the kernels against their goldens. Cases and bounds all come from the declarations."""
