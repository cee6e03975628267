# Sourced by run and test: makes .venv on first use and keeps the project installed in it.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv="$root/.venv"

# install_project NAME [EXTRAS]: the stamp called NAME records what was installed, and from where.
install_project() {
    local stamp="$venv/.installed-$1" wanted
    wanted="$root $(cat "$root/pyproject.toml" "$root/setup.py" | cksum)"
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    echo "Installing ascend-kernels into $venv ..." >&2
    [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable ".${2:-}") >&2
    echo "$wanted" >"$stamp"
}
