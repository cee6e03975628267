"""The commands that make, install and check the vendor package."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from .common import fail


def generate(
    out: Annotated[Path | None, typer.Option("--out", metavar="DIR", help="Write here, not in the checkout.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing; fail if a file is stale.")] = False,
) -> None:
    """Write op_info_cfg/, op_proto/ and framework/ from the declarations."""
    from ..vendor import generate as generator

    root = out.expanduser() if out else generator.checkout()
    if not check:
        print("\n".join(f"wrote {root / name}" for name in generator.generate(root)) or "All files are up to date.")
    elif stale := generator.stale_files(root):
        fail(f"stale: {', '.join(stale)}; run `ascend-kernels generate`")


def package(out: Annotated[Path, typer.Option("--out", metavar="DIR", help="Gets the folder ascend_kernels.")]) -> None:
    """Write the vendor folder that CANN loads."""
    from ..vendor import package as builder

    print(builder.package(out.expanduser()))
