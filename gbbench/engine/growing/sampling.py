"""Which rows a tree sees, and which features a node may look at.

Random numbers are hashes of (seed, what they are for), so nothing depends on the order of work.
"""

from typing import Any

import numpy as np

from gbbench.jit import inlined, kernel, routine
from gbbench.jit.intrinsics import flat


@inlined
def mix(key: Any, salt: Any) -> Any:
    """A 31-bit hash of two numbers. It stays far from overflow, so plain Python agrees."""
    key = (key * 0x2C9277B5 + np.int64(salt) * 0x1B873593 + 0x3C6EF372) & 0xFFFFFFFF
    key = ((key ^ (key >> 16)) * 0x7FEB352D) & 0xFFFFFFFF
    key = ((key ^ (key >> 15)) * 0x45D9F3B) & 0xFFFFFFFF
    return (key ^ (key >> 16)) >> 1


@inlined
def sample_size(share: Any, n: Any) -> Any:
    return min(n, max(1, int(share * n + 1e-9)))


@routine
def draw(rules: Any, features: Any, chosen: Any, first: Any, last: Any, n: Any, key: Any) -> None:
    """Fill `chosen[first:last]` from `chosen[first:n]` at random, without replacement."""
    for k in range(first, last if last < n else first):
        uniform = mix(key, k) / 2147483648.0
        pick = k + int(uniform * (n - k))
        if rules.weighted_features:
            total = 0.0
            for j in range(k, n):
                total += features[chosen[j]].sampling_weight
            pick, rest = k, uniform * total - features[chosen[k]].sampling_weight
            while rest > 0 and pick < n - 1:
                pick += 1
                rest -= features[chosen[pick]].sampling_weight
        chosen[k], chosen[pick] = chosen[pick], chosen[k]


@routine
def keep_interacting(branches: Any, index: Any, groups: Any, chosen: Any, n: Any) -> Any:
    """Move to the front the features that share a group with all splits above. Count them."""
    kept = 0
    for group in range(len(groups)):
        above = branches[index].parent
        while above >= 0 and groups[group, branches[above].feature]:
            above = branches[above].parent
        for k in range(kept, n if above < 0 else kept):
            if groups[group, chosen[k]]:
                chosen[kept], chosen[k] = chosen[k], chosen[kept]
                kept += 1
    for k in range(n if kept == 0 else 0):  # a feature in no group interacts with itself alone
        if chosen[k] == branches[branches[index].parent].feature:
            chosen[0], kept = chosen[k], 1
    return kept


@kernel
def sample_rows(sampled: Any, groups: Any, share: float, key: int) -> None:
    """Keep each row, or each whole group of rows, with probability `share`; at least one."""
    n, limit, keep = len(sampled), np.int64(share * 2.0**31), flat(sampled, 0)
    sure = mix(key, -1) % n
    if len(groups):
        for row in range(n):
            keep[row] = (mix(key, groups[row]) < limit) | (groups[row] == groups[sure])
    else:
        for row in range(n):
            keep[row] = mix(key, row) < limit
        keep[sure] = True


@kernel
def sample_features(rules: Any, features: Any, share: float, key: int, in_tree: Any) -> int:
    """Put a tree's features at the front of `in_tree`, and count them."""
    n = 0
    for f in range(len(features)):
        in_tree[n] = f
        n += features[f].sampling_weight > 0
    size = sample_size(share, n)
    draw(rules[0], features, in_tree, 0, size, n, key)
    return size


@routine
def list_rows(sampled: Any, rows: Any) -> int:
    """Put the sampled rows, or all if there is no mask, at the front of `rows`, and count them."""
    listed, n = flat(rows, 0), 0
    if len(sampled) == 0:
        for row in range(len(rows)):
            listed[row] = row
        return len(rows)
    for row in range(len(rows)):
        listed[n] = row
        n += sampled[row]
    return n
