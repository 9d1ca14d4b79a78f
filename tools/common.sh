# Sourced by the other scripts. They work on a copy, so the checkout's own build is left alone.
set -euo pipefail
unset PYTHONPATH
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Copies the files that git tracks, or would track, and changes to the copy.
enter_copy() {
    mkdir "$scratch/source"
    (cd "$root" && git ls-files -z --cached --others --exclude-standard) |
        tar -C "$root" --null -T - --ignore-failed-read -cf - | tar -C "$scratch/source" -xf -
    cd "$scratch/source"
}
