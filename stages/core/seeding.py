"""Stateless random numbers, determined by the seed, track ID and frame sequence number."""

import hashlib

import numpy as np


def create_rng(seed: int, track_id: int, sequence_number: int) -> np.random.Generator:
    return np.random.default_rng((seed, track_id, sequence_number))


def sample_uniform(seed: int, track_id: int, sequence_number: int) -> float:
    """Return one sample from [0, 1), at a tenth of the cost of `create_rng`."""
    digest = hashlib.blake2b(
        f"{seed} {track_id} {sequence_number}".encode(), digest_size=6
    ).digest()
    return int.from_bytes(digest) / 2**48
