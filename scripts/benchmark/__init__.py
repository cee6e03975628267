"""Host timings, measured. Run `python -m scripts.benchmark --help` after `scripts/test --all`."""
