# shellcheck shell=bash
# Runs the stages of .ci/run and .ci/release side by side. A stage is a function `stage_NAME`.
# shellcheck source=.ci/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# Usage: need THING. The first stage to ask runs `make_THING`, and the others wait for it.
need() {
    (
        flock 9
        if [ ! -e "$work/$1.tried" ]; then
            touch "$work/$1.tried"
            "make_$1" 9>&-
            touch "$work/$1.made"
        fi
    ) 9> "$work/$1.lock"
    [ -e "$work/$1.made" ] || fail "Making '$1' failed in another stage."
}

packages_of() { "$1/bin/python" -c "import sysconfig; print(sysconfig.get_path('purelib'))"; }

# Usage: lend_packages FROM TO. The second venv then also sees the packages of the first.
lend_packages() {
    local from to
    from=$(packages_of "$1") to=$(packages_of "$2")
    echo "$from" > "$to/borrowed.pth"
    if [ -e "$from/idxmap.pth" ]; then cp "$from/idxmap.pth" "$to"; fi
}

# What all the extras ask for. It has its own venv, so that idxmap can be built meanwhile.
make_extras() {
    python3 -m venv "$work/extras"
    python3 - > "$work/extras.txt" << 'END'
import pathlib, tomllib
project = tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]
for extra in project["optional-dependencies"].values():
    print(*[line for line in extra if not line.startswith("idxmap[")], sep="\n")
END
    # These two releases import together. Most modules are never used, so none is compiled.
    "$work/extras/bin/pip" install --no-compile torch==2.14.1 torchvision==0.29.1 pytest-xdist \
        -r "$work/extras.txt"
}

# .venv, with idxmap and all the extras. The calling script defines `make_idxmap`.
make_everything() {
    need extras
    need idxmap
    lend_packages "$work/extras" .venv
    # Tests skip what does not import, which must not happen here.
    KERAS_BACKEND=jax .venv/bin/python -c \
        "import idxmap.torch, idxmap.dask, distributed, torchvision, lightning, accelerate, keras, sklearn"
}

run_stage() {
    local started=$SECONDS status
    export IDXMAP_CACHE_DIR="$work/$1.cache"
    export PYTEST_ADDOPTS="-q -p no:cacheprovider --basetemp=$work/$1.tmp ${PYTEST_ADDOPTS:-}"
    # In a condition, such as `if` or `||`, the stage would go on after a command that failed.
    set +e
    (set -e && "stage_$1") > "$work/$1.log" 2>&1
    status=$?
    local outcome="FAILED"
    if [ $status = 0 ]; then outcome="passed"; fi
    echo "$1: $outcome in $((SECONDS - started)) s" > "$work/$1.outcome"
    {
        flock 9
        step "$(cat "$work/$1.outcome")"
        cat "$work/$1.log"
    } 9> "$work/output.lock"
}

stop_stages() {
    local job
    for job in $(jobs -pr); do kill -- "-$job" 2> /dev/null || true; done
    wait
}

# Usage: run_stages AT_ONCE NAME... Goes on after a failure, and ends with a line for each stage.
run_stages() {
    local at_once=$1 name failed=()
    shift
    for name; do
        declare -F "stage_$name" > /dev/null ||
            fail "No stage '$name'. There are: $(compgen -A function stage_ | cut -c 7- | xargs)"
    done
    need_real_data
    trap 'stop_stages; rm -rf "$work"' EXIT
    set -m # Each stage gets a process group, and its tests can be sent Ctrl-C.
    for name; do
        while [ "$(jobs -pr | wc -l)" -ge "$at_once" ]; do wait -n || true; done
        run_stage "$name" < /dev/null &
    done
    set +m
    wait
    step "Summary"
    for name; do
        cat "$work/$name.outcome" || true
        grep -qs ": passed" "$work/$name.outcome" || failed+=("$name")
    done
    [ ${#failed[@]} = 0 ] || fail "To run the failed stages again: $0 ${failed[*]}"
    echo "All passed."
}
