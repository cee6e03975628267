from impl.util.platform_adapter import tbe


def gate(x, slope):
    return tbe.vexp(tbe.vmuls(x, slope))
