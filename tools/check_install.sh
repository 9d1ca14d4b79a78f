#!/usr/bin/env bash
# Usage: [EXTRAS=yes] check_install.sh wheel|sdist|git ...
# Installs fastlr by each route into a clean environment outside the checkout, and fits there.
# The wheel is built from the sdist, repaired with auditwheel and left in wheelhouse/.
source "$(dirname "$0")/common.sh"

enter_copy
"$python" -m build --quiet --sdist --outdir "$scratch/dist" >/dev/null
cd "$scratch"

for route in "$@"; do
    case $route in
    wheel)
        "$python" -m pip wheel -q --no-deps --no-cache-dir --wheel-dir raw dist/*.tar.gz
        "$python" -m auditwheel repair --wheel-dir repaired raw/*.whl
        package=$(echo "$scratch"/repaired/*.whl)
        mkdir -p "$root/wheelhouse" && cp "$package" "$root/wheelhouse"
        ;;
    sdist) package=$(echo "$scratch"/dist/*.tar.gz) ;;
    git) package=git+file://$root ;;
    *) echo "unknown route: $route" >&2 && exit 2 ;;
    esac
    "$python" -m venv "$route"
    "$route/bin/python" -m pip install -q --no-compile "$package"
    "$route/bin/python" -I "$root/tools/smoke_test.py"
    "$route/bin/python" -I "$root/tools/smoke_extras.py" without
    echo "$route: installs and fits"
    [ -n "${EXTRAS:-}" ] || continue
    # fastlr is already there, so pip reads the extras from its metadata and adds only those.
    "$route/bin/python" -m pip install -q --no-compile \
        "fastlr-regression[plot,formula,progress,dask,sklearn]"
    MPLBACKEND=Agg "$route/bin/python" -I "$root/tools/smoke_extras.py" with
    echo "$route: works with every extra"
done
