"""Adapters for deep-learning frameworks."""
