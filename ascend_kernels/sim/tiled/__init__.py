"""Runs what `sim.tik` records. Importing the package loads neither NumPy nor TVM; `executable` does."""
