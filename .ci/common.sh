# Shared by the scripts in this folder. Sourcing it moves into a copy of the checkout.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/checkout" "$work/outside"
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/checkout"
cd "$work/checkout"
export PIP_QUIET=1 MAMBA_ROOT_PREFIX="$work/mamba"
# The tests start hundreds of processes. These must not compile again, or keep idle threads spinning.
unset PYTHONDONTWRITEBYTECODE
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

step() { printf '\n=== %s (at %d s)\n' "$*" "$SECONDS"; }

quietly() { "$@" > "$work/log" 2>&1 || { cat "$work/log" >&2; return 1; }; }

skip() {
    echo "SKIPPED: $*"
    exit 0
}

# Usage: need_debian PACKAGE... Fails if they are missing and cannot be installed.
need_debian() {
    hash dpkg-query 2> /dev/null || return 1
    local states
    states=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2> /dev/null) &&
        ! grep -qvx installed <<< "$states" && return
    [ "$(id -u)" = 0 ] || return 1
    apt-get -o DPkg::Lock::Timeout=600 update -qq &&
        apt-get -o DPkg::Lock::Timeout=600 install -y -qq --no-install-recommends "$@" > /dev/null
}

# Usage: from_conda_forge FOLDER ARGUMENT...
from_conda_forge() {
    quietly micromamba create -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

# Usage: cross_install SITE COMPILER SUFFIX PIP_OPTION... [-- COMPILER_OPTION...]
# Puts idxmap and what its tests need into the packages of a Python 3.11 for another system.
cross_install() {
    local site=$1 compiler=$2 suffix=$3 options=() source
    shift 3
    while [ "$1" != -- ]; do options+=("$1") && shift; done
    shift
    python3 -m venv "$work/host"
    "$work/host/bin/pip" install "setuptools>=77" Cython
    quietly "$work/host/bin/python" setup.py egg_info # It also runs Cython.
    # pip would judge markers for this machine, where they give the same.
    awk '/^\[/ { wanted = /^\[(:|test\]|png\])/; next } wanted || !seen { print } /^$/ { seen = 1 }' \
        src/idxmap.egg-info/requires.txt | grep -v '^idxmap' > "$work/requirements.txt"
    "$work/host/bin/pip" install --target "$site" --python-version 3.11 --only-binary :all: \
        "${options[@]}" $(grep -v idx2numpy "$work/requirements.txt")
    "$work/host/bin/pip" install --target "$site" --no-deps idx2numpy six
    cp -r src/idxmap src/idxmap.egg-info "$site"
    for source in build/cython/src/idxmap/_native/*.c; do
        "$compiler" -shared -O3 -ffp-contract=off -DPy_LIMITED_API=0x030B0000 -Isrc/idxmap/_native \
            "$source" "$@" -o "$site/idxmap/_native/$(basename "$source" .c)$suffix"
    done
}
