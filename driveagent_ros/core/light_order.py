"""The order in which CARLA spawns a town's traffic lights, which is the order of each junction's phases.

CARLA ignores a controller's `sequence`. It walks a hash map of the controllers, puts their signals in a hash
set, and walks that. The order is therefore that of libc++'s containers, and depends on the whole town.
"""

from collections.abc import Iterable, Mapping

# The code of the header's `userData` in which a part of a town keeps the whole town's order.
USER_DATA_CODE = "light_order"
BUCKET_COUNTS = (2, 5, 11, 23, 47, 97, 197, 397, 797, 1597, 3203, 6421, 12853)
_MASK_64 = (1 << 64) - 1


def spawn_order(controllers: Mapping[str, Iterable[str]]) -> list[str]:
    """The signal ids in CARLA's order, given each controller's own, by its id and in the file's order."""
    return _walk(signal for key in _walk(controllers) for signal in sorted(controllers[key]))


def _walk(keys: Iterable[str]) -> list[str]:
    """The order of an unordered container that was given these keys.

    A new key goes to the front of its bucket, and a new bucket to the front of the list. Both are held in
    reverse here, so that this is an append.
    """
    counts = iter(BUCKET_COUNTS)
    count = next(counts)
    buckets: dict[int, list[str]] = {}
    hashes = {key: _city_hash(key.encode()) for key in keys}
    for size, (key, value) in enumerate(hashes.items()):
        if size == count:
            count = next(counts, count)
            buckets = _rehashed(_in_order(buckets), hashes, count)
        buckets.setdefault(value % count, []).append(key)
    return _in_order(buckets)


def _in_order(buckets: dict[int, list[str]]) -> list[str]:
    return [key for bucket in buckets.values() for key in bucket][::-1]


def _rehashed(keys: list[str], hashes: dict[str, int], count: int) -> dict[int, list[str]]:
    """A key keeps its place, unless its bucket lies further back: then it moves to that bucket's front."""
    buckets: dict[int, list[str]] = {}
    for key in keys:
        bucket = buckets.setdefault(number := hashes[key] % count, [])
        bucket.insert(0 if number == next(reversed(buckets)) else len(bucket), key)
    return dict(reversed(buckets.items()))


def _city_hash(text: bytes) -> int:
    """CityHash64 as libc++ has it, for the texts of one to eight bytes that the towns' ids are."""
    if len(text) >= 4:
        head, tail = int.from_bytes(text[:4], "little"), int.from_bytes(text[-4:], "little")
        factor = 0x9DDFEA08EB382D69
        first = _mixed(((len(text) + (head << 3 & 0xFFFFFFFF)) ^ tail) * factor)
        return _mixed((tail ^ first) * factor) * factor & _MASK_64
    if not text:
        return 0
    factor = 0x9AE16A3B2F90404F
    low, high = text[0] + (text[len(text) // 2] << 8), len(text) + (text[-1] << 2)
    return _mixed(low * factor ^ high * 0xC949D7C7509E6557) * factor & _MASK_64


def _mixed(value: int) -> int:
    value &= _MASK_64
    return value ^ value >> 47
