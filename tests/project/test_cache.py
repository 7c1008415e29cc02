import os

from nfc_tools.project.cache import Cache, digest


def test_parts_of_a_key_do_not_run_together():
    assert digest(b"ab", b"c") != digest(b"a", b"bc")


def test_a_damaged_entry_is_a_miss(tmp_path):
    cache, key = Cache(lambda: tmp_path), digest("key")
    cache.put(key, [1, 2])
    assert cache.get(key, list[int]) == [1, 2]
    entry = next(tmp_path.rglob(key))
    entry.write_bytes(entry.read_bytes()[:-1] + b"\x03")
    assert cache.get(key, list[int]) is None


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    cache = Cache(lambda: tmp_path / "file")
    cache.put(digest("key"), 1)
    assert cache.get(digest("key"), int) is None


def test_only_unused_entries_are_pruned(tmp_path):
    cache = Cache(lambda: tmp_path)
    used, unused = digest("used"), digest("unused")
    (tmp_path / "users-file").touch()
    for key in (used, unused):
        cache.put(key, 1)
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    cache.get(used, int)
    cache = Cache(lambda: tmp_path)
    assert (cache.get(used, int), cache.get(unused, int)) == (1, None)
    assert (tmp_path / "users-file").exists()
