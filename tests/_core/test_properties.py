"""Seeded properties: round trips, files with random damage, and steps with any arguments."""

import io

from any_steps import check_steps
from helpers import CODES, WRAPPERS, assert_same, encode
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from oracle import check_right_or_refused

import idxmap

arrays = hnp.arrays(
    st.sampled_from([order + kind for kind in CODES for order in "<>"]),
    hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6),
)
edits = st.tuples(st.integers(0, 400), st.integers(0, 3), st.binary(max_size=3))


def mutate(data, changes):
    for place, removed, inserted in changes:
        place %= len(data) + 1
        data = data[:place] + inserted + data[place + removed :]
    return data


@given(arrays, st.sampled_from(["", ".gz", ".xz", ".bz2", ".zip"]), st.booleans())
def test_what_is_saved_loads(tmp_path, values, suffix, mmap):
    idxmap.save(path := tmp_path / f"a{suffix}", values)
    assert_same(idxmap.load(path, mmap, dtype="native"), values)


@settings(max_examples=500)
@given(
    arrays,
    st.lists(edits, max_size=1),
    st.lists(st.sampled_from(list(WRAPPERS)), max_size=2),
    st.lists(edits, max_size=2),
)
def test_a_mutated_file_is_right_or_refused(write, values, inner_edits, wrappers, outer_edits):
    data = mutate(encode(values), inner_edits)
    for wrapper in wrappers:
        data = WRAPPERS[wrapper](data)
    data = mutate(data, outer_edits)
    check_right_or_refused(data, lambda: io.BytesIO(data))
    path = write(data)
    check_right_or_refused(data, lambda: path)


@settings(max_examples=600)
@given(st.randoms(use_true_random=True))
def test_any_steps_stay_inside_the_image_with_the_same_bits_on_both_kernels(random):
    check_steps(random.randbytes(100))
