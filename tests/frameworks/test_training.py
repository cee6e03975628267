"""Whole training runs: the examples, and the code in the manual."""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

pytestmark = pytest.mark.extras
ROOT = Path(__file__).parents[2]


@pytest.fixture
def example(ak, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")  # MindSpore's compiler imports a function's module by name
    return __import__


def test_digits_reach_95_percent_and_the_curves_agree(ms, example, monkeypatch, capsys, tmp_path):
    digits, drawn = example("train_digits"), SimpleNamespace()
    plot = digits.plot

    def spy(path, ours, stock, fine_tuning):
        drawn.ours, drawn.stock, drawn.fine_tuning = ours, stock, fine_tuning
        plot(path, ours, stock, fine_tuning)

    monkeypatch.setattr(digits, "plot", spy)
    monkeypatch.setattr(sys, "argv", ["train_digits.py", "--plot", "loss.png"])
    digits.main()
    lines = capsys.readouterr().out.splitlines()
    assert all(float(re.search(r"test accuracy ([\d.]+)%$", line)[1]) >= 95 for line in (lines[0], lines[-1]))
    np.testing.assert_allclose(drawn.ours, drawn.stock, 1e-2)
    assert drawn.fine_tuning[-1] < drawn.fine_tuning[0]
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


def test_training_resumes_from_a_checkpoint_to_the_same_weights(ms, ak, example):
    digits = example("train_digits")
    data, first, second = digits.digits()[0], digits.Classifier(), digits.Classifier()
    optimizer, resumed = digits.adam(ak, first), digits.adam(ak, second)
    digits.train(first, optimizer, data, range(1))
    ms.save_checkpoint(optimizer, "epoch1.ckpt")
    ms.load_param_into_net(resumed, ms.load_checkpoint("epoch1.ckpt"))
    assert digits.train(second, resumed, data, range(1, 2)) == digits.train(first, optimizer, data, range(1, 2))
    for one, other in zip(optimizer.get_parameters(), resumed.get_parameters(), strict=True):
        np.testing.assert_array_equal(one.asnumpy(), other.asnumpy())


def test_the_embedding_learns_the_rows_that_were_looked_up_and_no_others(example, capsys):
    example("train_embedding").main()
    printed = capsys.readouterr().out
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", printed)]
    assert losses[-1] < losses[0] / 10
    assert re.search(r"^(\d+) rows were looked up, and \1 of", printed, re.MULTILINE)


def test_the_code_in_the_manual_runs(ak, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/mindspore.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "manual.py").write_text("\n".join(blocks))
    assert "losses" in runpy.run_path(str(tmp_path / "manual.py"), run_name="manual")
