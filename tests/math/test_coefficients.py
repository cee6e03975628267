"""The kernels hold the coefficients that scripts/fit_coefficients.py finds."""

import runpy
from pathlib import Path

import pytest

from ascend_kernels.impl import atan

SCRIPT = str(Path(__file__).parents[2] / "scripts" / "fit_coefficients.py")


def check(monkeypatch, *operators):
    monkeypatch.setattr("sys.argv", [SCRIPT, "--check", *operators])
    with pytest.raises(SystemExit) as exit:
        runpy.run_path(SCRIPT, run_name="__main__")
    return exit.value.code


def test_the_script_reproduces_every_coefficient(monkeypatch):
    assert check(monkeypatch) == 0


def test_a_changed_coefficient_is_noticed(monkeypatch):
    monkeypatch.setattr(atan, "FLOAT32", (*atan.FLOAT32[:-1], atan.FLOAT32[-1] + 1e-6))
    assert check(monkeypatch, "atan") == 1
