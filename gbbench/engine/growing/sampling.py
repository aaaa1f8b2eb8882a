"""Which rows a tree sees, and which features a node may look at.

Random numbers are hashes of (seed, what they are for), so nothing depends on the order of work.
"""

from gbbench.engine.growing.constraints import FeatureRules
from gbbench.engine.growing.rules import Rules
from gbbench.engine.growing.state import GrowingNode
from gbbench.jit import inlined, kernel, routine
from gbbench.jit.arrays import Array, Array2D, int64
from gbbench.jit.intrinsics import flat


@inlined
def mix(seed: int, salt: int) -> int:
    """A 31-bit hash of two numbers. It stays far from overflow, so plain Python agrees."""
    word = (seed * 0x2C9277B5 + int64(salt) * 0x1B873593 + 0x3C6EF372) & 0xFFFFFFFF
    word = ((word ^ (word >> 16)) * 0x7FEB352D) & 0xFFFFFFFF
    word = ((word ^ (word >> 15)) * 0x45D9F3B) & 0xFFFFFFFF
    return (word ^ (word >> 16)) >> 1


@inlined
def sample_size(share: float, n: int) -> int:
    return min(n, max(1, int(share * n + 1e-9)))


@routine
def draw(
    features: Array[FeatureRules],
    weighted: bool,
    chosen: Array[int],
    first: int,
    last: int,
    seed: int,
) -> None:
    """Fill `chosen[first:last]` from `chosen[first:]` at random, without replacement."""
    n = len(chosen)
    for k in range(first, last if last < n else first):
        uniform = mix(seed, k) / 2147483648.0
        pick = k + int(uniform * (n - k))
        if weighted:
            total = 0.0
            for j in range(k, n):
                total += features[chosen[j]].sampling_weight
            pick, rest = k, uniform * total - features[chosen[k]].sampling_weight
            while rest > 0 and pick < n - 1:
                pick += 1
                rest -= features[chosen[pick]].sampling_weight
        chosen[k], chosen[pick] = chosen[pick], chosen[k]


@routine
def keep_interacting(
    nodes: Array[GrowingNode], index: int, groups: Array2D[bool], chosen: Array[int]
) -> int:
    """Move to the front the features that share a group with all splits above. Count them."""
    kept, n = 0, len(chosen)
    for group in range(len(groups)):
        above = nodes[index].parent
        while above >= 0 and groups[group, nodes[above].feature]:
            above = nodes[above].parent
        for k in range(kept, n if above < 0 else kept):
            if groups[group, chosen[k]]:
                chosen[kept], chosen[k] = chosen[k], chosen[kept]
                kept += 1
    for k in range(n if kept == 0 else 0):  # a feature in no group interacts with itself alone
        if chosen[k] == nodes[nodes[index].parent].feature:
            chosen[0], kept = chosen[k], 1
    return kept


@kernel
def sample_rows(sampled: Array[bool], groups: Array[int], share: float, seed: int) -> None:
    """Keep each row, or each whole group of rows, with probability `share`; at least one."""
    n, limit = len(sampled), int64(share * 2.0**31)
    sure = mix(seed, -1) % n
    if len(groups):
        for row in range(n):
            sampled[row] = (mix(seed, groups[row]) < limit) | (groups[row] == groups[sure])
    else:
        for row in range(n):
            sampled[row] = mix(seed, row) < limit
        sampled[sure] = True


@routine
def sample_features(rules: Rules, seed: int, chosen: Array[int], marks: Array[int]) -> int:
    """Put a tree's features at the front of `chosen`, in order, and count them."""
    features, n = rules.features, 0
    for f in range(len(features)):
        chosen[n], marks[f] = f, 0
        n += features[f].sampling_weight > 0
    size = sample_size(rules.colsample_bytree, n)
    draw(features, rules.weighted_features, chosen[:n], 0, size, mix(seed, -2))
    for k in range(size):
        marks[chosen[k]] = 1
    n = 0
    for f in range(len(features)):
        chosen[n] = f
        n += marks[f]
    return size


@routine
def list_rows(sampled: Array[bool], is_sampled: bool, rows: Array[int]) -> int:
    """Put the sampled rows, or else all, at the front of `rows`, and count them."""
    listed, n = flat(rows, 0), 0
    if not is_sampled:
        for row in range(len(rows)):
            listed[row] = row
        return len(rows)
    for row in range(len(rows)):
        listed[n] = row
        n += sampled[row]
    return n
