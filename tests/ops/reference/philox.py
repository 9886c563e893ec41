"""Philox-4x32-10 and the distributions of the random ops, in NumPy."""

import numpy as np

MASK = 2**32 - 1


def generate_words(key, count):
    """Returns the first `count` 32-bit words of the stream of `key`, three signed integers."""
    key, first_low, first_high = np.array(key, np.int64).view(np.uint64)
    low = first_low + np.arange(-(-count // 4), dtype=np.uint64)
    high = first_high + (low < first_low).astype(np.uint64)
    state = [low & MASK, low >> 32, high & MASK, high >> 32]
    for index in range(10):
        a, b = state[0] * 0xD2511F53, state[2] * 0xCD9E8D57
        low_key = (int(key) + index * 0x9E3779B9) & MASK
        high_key = ((int(key) >> 32) + index * 0xBB67AE85) & MASK
        state = [b >> 32 ^ state[1] ^ low_key, b & MASK, a >> 32 ^ state[3] ^ high_key, a & MASK]
    return np.stack(state, 1).ravel()[:count].astype(np.uint32)


def generate_uniform(key, count):
    return (generate_words(key, count) % 2**23 / 2**23).astype(np.float32)


def generate_normal(key, count):
    uniform = generate_uniform(key, count + count % 2).astype(float)
    radius, angle = np.sqrt(-2 * np.log(uniform[::2].clip(1e-7))), 2 * np.pi * uniform[1::2]
    pairs = np.stack([radius * np.sin(angle), radius * np.cos(angle)], 1)
    return pairs.ravel()[:count].astype(np.float32)
