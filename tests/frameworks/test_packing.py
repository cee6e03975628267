"""Which parameters are packed, and the modelled gain. Neither needs MindSpore."""

import math
import subprocess
import sys
from pathlib import Path

from ascend_kernels.frameworks.packing import packs

ROOT = Path(__file__).parents[2]


def test_members_are_small_whole_blocks_and_of_one_kind():
    sizes = [64, 64, 60, 64, 0, 1 << 24, 64, 64, 64, 64, 64]
    assert packs(sizes, ["a", "b", "a", "a", "a", "a", "a", None, "b", None, None]) == [(0, 3, 6)]


def test_a_pack_must_save_more_than_its_copy_costs():
    assert packs([2_000_000] * 3, "aaa") == []
    assert [len(run) for run in packs([32] * 128, "a" * 128)] == [63, 63]


def test_the_manual_has_the_figures_of_the_script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.packing_cost import resnet50

    assert (len(resnet50()), sum(map(math.prod, resnet50()))) == (161, 25_557_032)
    command = [sys.executable, "-m", "scripts.packing_cost"]
    table = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.partition("\n\n")[2]
    assert "| Adam | packed |" in table
    assert table in (ROOT / "docs/mindspore.md").read_text("utf-8")
