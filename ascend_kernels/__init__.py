"""Fast, accurate CANN operators for Ascend NPUs, and a simulator that runs them on any CPU."""

__version__ = "0.1.0"
