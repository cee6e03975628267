"""Tools for developing the project; not installed."""
