"""Follows docs/adding-an-operator.md in a copy of the project."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/adding-an-operator.md").read_text(encoding="utf-8")


def test_two_files_make_an_operator(tmp_path):
    for folder in ("ascend_kernels", "impl"):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    files = re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
    assert len(files) == 2
    for path, text in files:
        (tmp_path / path).write_text(text, encoding="utf-8")

    output, environment = "", {**os.environ, "PYTHONPATH": str(tmp_path)}
    for line in re.findall(r"^scripts/run (.*)", PAGE, re.MULTILINE):
        command = [sys.executable, "-m", "ascend_kernels", *shlex.split(line)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        output += done.stdout

    assert "apply_lion" in output and "runs passed" in output
    assert "ApplyLion" in (tmp_path / "op_info_cfg/ascend910b/aic-ascend910b-ops-info.json").read_text()
    assert any("REG_OP(ApplyLion)" in header.read_text() for header in (tmp_path / "op_proto").rglob("*.h"))
