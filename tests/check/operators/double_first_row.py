from tbe import tik


def double_first_row(table, table_out, kernel_name="double_first_row"):
    program = tik.Tik()
    source = program.Tensor("float32", table["shape"], name="table", scope=tik.scope_gm)
    target = program.Tensor("float32", table["shape"], name="table_out", scope=tik.scope_gm)
    row = program.Tensor("float32", (64,), name="row", scope=tik.scope_ubuf)
    program.data_move(row, source, 0, 1, 8, 0, 0)
    program.vec_muls(64, row, row, 2.0, 1, 8, 8)
    program.data_move(target, row, 0, 1, 8, 0, 0)
    program.BuildCCE(kernel_name, [source], [target])
