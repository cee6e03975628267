"""The `ascend-kernels` command. Each command imports what it needs when it runs, so that --help answers at once."""

import typer

app = typer.Typer(
    help="Verify, cost, package and install fast, accurate CANN operators.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
