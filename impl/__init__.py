"""Device code: the only Python that CANN loads. Relative imports and Python 3.7 syntax only."""
