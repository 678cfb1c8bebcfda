"""An entry is no more readable than its source, and a team still shares a cache."""

import os
import stat
import struct
import tempfile
from pathlib import Path

import pytest
from helpers import files_in, linux_only, pixels, posix_only, put, run_python

import idxmap

pytestmark = posix_only
needs_root = pytest.mark.skipif(
    os.name != "posix" or os.getuid() != 0, reason="needs to act as several users"
)

VALUES = pixels(40, 9, 8)
ANN, BOB, EVE, TEAM = 61001, 61002, 61003, 61000

AS_USER = """
    import json, os, sys, warnings, idxmap, idxmap.cache
    warnings.simplefilter("error")
    user, *groups = json.loads(sys.argv[1])
    os.setgroups(groups)
    os.setgid(user)
    os.setuid(user)
"""


@pytest.fixture
def top(monkeypatch):
    """A folder that everyone can reach, with a cache that is shared as /tmp is."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        (cache := Path(name, "cache")).mkdir()
        cache.chmod(0o1777)
        monkeypatch.setenv("IDXMAP_CACHE_DIR", str(cache))
        yield Path(name)
    os.umask(umask)


def source(path, mode=0o644, owner=-1, group=-1):
    put(path, VALUES).chmod(mode)
    os.chown(path, owner, group)
    return path


def mode_of(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def entry_mode(path, **options):
    return mode_of(idxmap.load(path, **options).filename)


def load_as(ids, path, umask=0o022):
    """Return the entry that served."""
    code = f"""
    os.umask({umask})
    array = idxmap.load(sys.argv[2])
    assert array.sum(dtype="i8") == {VALUES.sum()}
    print(array.filename, end="")
    """
    return run_python(AS_USER + code, ids, path)


def readable_by(ids, folder):
    code = "print(*[name for name in os.listdir() if os.access(name, os.R_OK)])"
    return run_python(f"{AS_USER}    os.chdir(sys.argv[2]); {code}", ids, folder).split()


@pytest.mark.parametrize(
    ("file", "folder", "umask", "expected"),
    [
        (0o644, 0o755, 0o022, 0o644),
        (0o444, 0o711, 0o002, 0o664),
        (0o644, 0o755, 0o077, 0o600),
        (0o640, 0o755, 0o022, 0o640),
        (0o640, 0o755, 0o077, 0o600),
        (0o600, 0o755, 0o002, 0o600),
        (0o604, 0o755, 0o022, 0o600),
        (0o644, 0o750, 0o002, 0o660),
        (0o644, 0o700, 0o022, 0o600),
        (0o644, 0o744, 0o022, 0o600),
    ],
    ids=oct,
)
def test_the_mode_follows_the_source_its_folders_and_the_umask(top, file, folder, umask, expected):
    path = source(top / "outer" / "inner" / "a.gz", file)
    (top / "outer").chmod(folder)
    os.umask(umask)
    idxmap.load(path)
    assert [mode_of(made) for made in (top / "cache").iterdir()] == [expected] * 2


def test_a_closed_folder_around_both_source_and_cache_does_not_count(top):
    top.chmod(0o700)
    assert entry_mode(source(top / "data" / "a.gz")) == 0o644


def test_a_link_from_an_open_folder_opens_nothing(top):
    (top / "link").symlink_to(source(top / "closed" / "a.gz"))
    (top / "closed").chmod(0o700)
    assert entry_mode(top / "link") == 0o600


@pytest.mark.parametrize("mode", [0o600, 0o640], ids=oct)
def test_a_partial_entry_is_no_more_open(top, monkeypatch, mode):
    replace = os.replace
    seen = []
    monkeypatch.setattr(os, "replace", lambda a, b: (seen.append(mode_of(a)), replace(a, b)))
    idxmap.load(source(top / "a.gz", mode))
    assert seen == [mode]


@pytest.mark.parametrize("next_type", ["f4", "i2"])
def test_the_next_load_closes_every_entry_of_a_source_that_was_closed(top, next_type):
    path = source(top / "a.gz")
    entries = [idxmap.load(path, dtype=dtype).filename for dtype in ("f4", "u1")]
    path.chmod(0o600)
    idxmap.load(path, dtype=next_type)
    assert [mode_of(entry) for entry in entries] == [0o600] * 2


def test_the_next_process_notices_a_folder_that_was_closed(top):
    entry = idxmap.load(path := source(top / "data" / "a.gz")).filename
    path.parent.chmod(0o700)
    run_python("import sys, idxmap; idxmap.load(sys.argv[1])", path)
    assert mode_of(entry) == 0o600


@pytest.mark.parametrize(("umask", "opened"), [(0o022, 0o644), (0o077, 0o600)])
def test_an_entry_is_as_open_as_its_most_open_copy(top, builds, umask, opened):
    os.umask(umask)
    assert entry_mode(source(top / "a.gz", 0o600)) == 0o600
    public = source(top / "b.gz")
    assert entry_mode(public) == opened
    assert entry_mode(source(top / "c.gz", 0o600)) == opened
    put(public, VALUES[1:])
    assert entry_mode(source(top / "d.gz", 0o600)) == 0o600
    assert len(builds) == 1


def set_access_list(path, kind, group_bits, bob_bits):
    items = [(1, 7, 0), (2, bob_bits, BOB), (4, group_bits, 0), (0x10, 5, 0), (0x20, 0, 0)]
    packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *item) for item in items)
    try:
        os.setxattr(path, f"system.posix_acl_{kind}", packed)
    except OSError:
        pytest.skip("this file system has no access lists")


@linux_only
@pytest.mark.parametrize(
    ("group", "bob", "expected"), [(0, 4, 0o600), (4, 0, 0o600), (4, 4, 0o640)]
)
def test_the_mask_of_an_access_list_is_not_taken_for_the_group(top, group, bob, expected):
    set_access_list(path := source(top / "a.gz"), "access", group, bob)
    assert mode_of(path) == 0o750
    assert entry_mode(path) == expected


@linux_only
@needs_root
def test_the_folders_own_access_list_lets_no_one_else_in(top):
    set_access_list(top / "cache", "default", 4, 4)
    idxmap.load(source(top / "a.gz", 0o640, group=TEAM))
    assert readable_by([BOB], top / "cache") == []
    assert len(readable_by([ANN, TEAM], top / "cache")) == 2


@needs_root
@pytest.mark.parametrize(("mode", "files_for_others"), [(0o644, 2), (0o640, 0)])
def test_a_team_shares_one_entry(top, mode, files_for_others):
    path = source(top / "a.gz", mode, group=TEAM)
    assert load_as([ANN, TEAM], path) == load_as([BOB, TEAM], path)
    assert len(files_in(top / "cache")) == 2
    assert len(readable_by([EVE, ANN], top / "cache")) == files_for_others


@needs_root
def test_a_group_that_the_builder_is_not_in_gives_no_other_group_access(top):
    assert mode_of(load_as([ANN], source(top / "a.gz", 0o640, ANN, TEAM))) == 0o600


@needs_root
def test_a_file_of_one_group_in_a_folder_of_another_is_private(top):
    path = source(top / "data" / "a.gz", 0o640, group=TEAM)
    os.chown(path.parent, -1, EVE)
    path.parent.chmod(0o750)
    assert entry_mode(path) == 0o600


@needs_root
def test_a_private_entry_is_in_nobodys_way(top):
    private = source(top / "private.gz", 0o600, ANN)
    public = source(top / "public.gz")
    anns = load_as([ANN], private)
    inode = os.stat(anns).st_ino
    assert load_as([BOB], public) == load_as([EVE], public) != anns
    assert load_as([ANN], private) == anns
    assert (os.stat(anns).st_ino, mode_of(anns)) == (inode, 0o600)


@needs_root
def test_prune_spares_an_entry_that_serves_another_users_private_copy(top):
    public = source(top / "public.gz")
    assert load_as([ANN], public) == load_as([BOB], source(top / "bob.gz", 0o600, BOB))
    public.unlink()
    code = "print(idxmap.cache.prune(), [entry.state for entry in idxmap.cache.entries()])"
    assert run_python(f"{AS_USER}    {code}", [ANN]) == "[] ['unknown']\n"


@needs_root
def test_a_cache_that_root_baked_serves_a_user_who_cannot_write_to_it(top):
    (top / "cache").chmod(0o755)
    entry = idxmap.load(baked := source(top / "a.gz")).filename
    baked.unlink()
    before = files_in(top / "cache")
    assert load_as([ANN], source(top / "mounted" / "a.gz")) == entry
    assert files_in(top / "cache") == before
