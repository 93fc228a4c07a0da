"""The msgpack encoding of messages and checkpoints.

Decoding is driven by a declared type, so stored bytes cannot construct anything else.
"""

from functools import cache
from typing import Any

import msgspec
import numpy as np


def _encode_numpy_value(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise NotImplementedError(f"cannot serialize {type(value)}")
    # The memory order is retained, because it determines the rounding of matrix products.
    order = "F" if value.flags.fnc else "C"
    return value.dtype.str, value.shape, order, value.tobytes("A")


def _decode_array(_: type, encoded: Any) -> np.ndarray:
    dtype, shape, order, data = encoded
    return np.frombuffer(data, dtype).reshape(shape, order=order)


def _decode_writable_array(array_type: type, encoded: Any) -> np.ndarray:
    return _decode_array(array_type, encoded).copy("A")


serialize = msgspec.msgpack.Encoder(enc_hook=_encode_numpy_value).encode


@cache
def get_decoder(value_type: Any, is_writable: bool) -> msgspec.msgpack.Decoder[Any]:
    """Return a decoder of `value_type`. Read-only arrays save a copy."""
    hook = _decode_writable_array if is_writable else _decode_array
    return msgspec.msgpack.Decoder(value_type, dec_hook=hook)


def deserialize_state(data: bytes, state_type: Any) -> Any:
    """Decode `data` as `state_type`, or raise `msgspec.DecodeError`."""
    return get_decoder(state_type, True).decode(data)
