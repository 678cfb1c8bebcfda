# shellcheck shell=bash disable=SC2034
# Shared by the scripts in this folder. Sourcing it moves into a copy of the checkout.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/checkout" "$work/outside"
cd "$(dirname "${BASH_SOURCE[0]}")/.."
root=$PWD
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/checkout"
cd "$work/checkout"

cores=$(env -u OMP_NUM_THREADS nproc)
export PIP_QUIET=1 MAMBA_ROOT_PREFIX="$work/mamba"
unset PYTHONPATH # The tests must see what is installed.
# The tests start hundreds of processes. These must not compile again, or keep idle threads spinning.
unset PYTHONDONTWRITEBYTECODE
export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
export DIST_EXTRA_CONFIG="$work/setuptools.cfg"
printf '[build_ext]\nparallel = %d\n' "$cores" > "$DIST_EXTRA_CONFIG"

# Options for pytest, which need pytest-xdist.
on_all_cores="-n $cores --dist worksteal --benchmark-disable"
# The tests that are about files and processes, where NumPy's version plays no part.
not_about_files=()
for name in 'cache_*' catalog downloads in_use interruptions bundles choosing folders; do
    not_about_files+=("--ignore-glob=*test_$name.py")
done

step() { printf '\n=== %s (at %d s)\n' "$*" "$SECONDS"; }

fail() {
    echo "$*" >&2
    exit 1
}

# Usage: quietly COMMAND... Shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || fail "$output"
}

# Usage: need_debian PACKAGE... Fails if they are missing and cannot be installed.
need_debian() {
    hash dpkg-query 2> /dev/null || return 1
    local states apt=(flock /run/lock/idxmap-apt apt-get -qq -o DPkg::Lock::Timeout=600)
    states=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2> /dev/null) &&
        ! grep -qvx installed <<< "$states" && return
    [ "$(id -u)" = 0 ] || return 1
    "${apt[@]}" update && "${apt[@]}" install -y --no-install-recommends "$@" > /dev/null
}

need_real_data() {
    need_debian dataset-fashion-mnist squashfs-tools zip p7zip-full ||
        echo "SKIPPED: the tests that need Debian's packages"
}

# Usage: from_conda_forge FOLDER ARGUMENT...
from_conda_forge() {
    hash micromamba 2> /dev/null || fail "This needs micromamba."
    quietly flock "$work/mamba.lock" \
        micromamba create -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

# Usage: cross_install SITE COMPILER SUFFIX PIP_OPTION... -- COMPILER_OPTION...
# Puts idxmap and what its tests need into the packages of a Python 3.11 for another system.
# In a compiler's option, NAME stands for the name of the extension.
cross_install() {
    local site=$1 compiler=$2 suffix=$3 options=()
    shift 3
    while [ "$1" != -- ]; do options+=("$1") && shift; done
    shift
    python3 -m venv "$work/host"
    "$work/host/bin/pip" install "setuptools>=77" Cython
    quietly "$work/host/bin/python" setup.py egg_info # It also runs Cython.
    # pip would judge markers for this machine, where they give the same.
    awk '/^\[/ { wanted = /^\[(:|test\]|png\])/; next } wanted || !seen { print } /^$/ { seen = 1 }' \
        src/idxmap.egg-info/requires.txt | grep -v -e '^idxmap' -e '^idx2numpy' > "$work/requirements.txt"
    "$work/host/bin/pip" install --target "$site" --python-version 3.11 --only-binary :all: \
        "${options[@]}" -r "$work/requirements.txt" pytest-xdist
    "$work/host/bin/pip" install --target "$site" --no-deps idx2numpy six
    cp -r src/idxmap src/idxmap.{egg-info,pth} src/_idxmap_startup.py "$site"
    local generated=build/cython/src/idxmap/_native
    basename -s .c "$generated"/*.c | xargs -P "$cores" -I NAME \
        "$compiler" -shared -O3 -ffp-contract=off -DPy_LIMITED_API=0x030B0000 -Isrc/idxmap/_native \
        "$generated/NAME.c" "$@" -o "$site/idxmap/_native/NAME$suffix"
}
