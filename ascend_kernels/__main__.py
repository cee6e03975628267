from .cli import app

app(prog_name="ascend-kernels")
