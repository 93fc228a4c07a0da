"""Extracts H.264 and H.265 NAL units from RTP (RFC 6184, RFC 7798), and joins them as frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

START_CODE = b"\0\0\1"


@dataclass(frozen=True)
class NalFormat:
    codec: str
    header_bytes: int
    type_shift: int  # with `type_mask`, locates the unit type in the first byte
    type_mask: int
    aggregation_type: int
    fragmentation_type: int
    valid_types: range  # a receiver must ignore other types
    slice_types: range
    keyframe_types: range
    parameter_set_types: tuple[int, ...]

    def get_unit_type(self, unit: bytes) -> int:
        return unit[0] >> self.type_shift & self.type_mask

    def extract_units(self, payloads: Iterable[bytes | None]) -> list[bytes]:
        """Return the NAL units in a frame's `payloads`, in which None marks a lost packet.

        A truncated unit is kept, since a decoder can use its beginning.
        """
        units: list[list[bytes]] = []
        header_size, is_fragment_open = self.header_bytes, False
        for payload in payloads:
            if payload is None or len(payload) <= header_size:
                is_fragment_open = False
            elif self.get_unit_type(payload) == self.fragmentation_type:
                flags = payload[header_size]
                if flags & 0x80:
                    header_byte = (
                        payload[0] & ~(self.type_mask << self.type_shift)
                        | (flags & self.type_mask) << self.type_shift
                    )
                    units.append([bytes([header_byte]), payload[1:header_size]])
                    is_fragment_open = True
                if is_fragment_open:
                    units[-1].append(payload[header_size + 1 :])
                    is_fragment_open = not flags & 0x40
            else:
                is_single_unit = self.get_unit_type(payload) != self.aggregation_type
                units += (
                    [[payload]]
                    if is_single_unit
                    else [[unit] for unit in _split_aggregation_packet(payload[header_size:])]
                )
                is_fragment_open = False
        joined = map(b"".join, units)
        return [
            unit
            for unit in joined
            if len(unit) > header_size and self.get_unit_type(unit) in self.valid_types
        ]

    def is_continuation(self, units: Iterable[bytes]) -> bool:
        """Return whether `units` start mid-frame. A frame's first slice begins with a set bit."""
        first_slice = next(
            (unit for unit in units if self.get_unit_type(unit) in self.slice_types), None
        )
        return first_slice is not None and first_slice[self.header_bytes] < 0x80


H264 = NalFormat("h264", 1, 0, 0x1F, 24, 28, range(1, 24), range(1, 6), range(5, 6), (7, 8))
H265 = NalFormat("hevc", 2, 1, 0x3F, 48, 49, range(48), range(32), range(16, 24), (32, 33, 34))
NAL_FORMATS = {nal_format.codec: nal_format for nal_format in (H264, H265)}


def _split_aggregation_packet(data: bytes) -> Iterator[bytes]:
    offset = 0
    while offset + 2 < len(data):
        end = offset + 2 + int.from_bytes(data[offset : offset + 2])
        yield data[offset + 2 : end]
        offset = end


def detect_nal_format(payloads: Iterable[bytes | None]) -> NalFormat | None:
    """Detect the codec without an SDP, from headers that the other codec reserves."""
    for payload in filter(None, payloads):
        if payload[:2] in (b"\x40\x01", b"\x60\x01", b"\x62\x01"):
            # 62 01 would be H.264's data partition, which no camera sends.
            return H265
        if payload[0] < 0x80 and H264.get_unit_type(payload) in (
            H264.parameter_set_types[0],
            H264.aggregation_type,
        ):
            return H264
    return None


def split_nal_units(data: bytes) -> list[bytes]:
    """Return the NAL units of an Annex B byte stream."""
    return [unit for part in data.split(START_CODE)[1:] if (unit := part.rstrip(b"\0"))]


class KeyframeFilter:
    """Drops frames until the stream is decodable, and adds parameter sets to every keyframe."""

    def __init__(self, nal_format: NalFormat) -> None:
        self.nal_format = nal_format
        self.is_decodable = False
        self._parameter_sets: dict[int, list[bytes]] = {}

    @property
    def has_parameter_sets(self) -> bool:
        return len(self._parameter_sets) == len(self.nal_format.parameter_set_types)

    def filter_units(self, units: Sequence[bytes]) -> tuple[bytes, bool] | None:
        """Return a frame's byte stream and whether it is a keyframe, or None to drop it."""
        nal_format = self.nal_format
        unit_types = [nal_format.get_unit_type(unit) for unit in units]
        received_types = set(unit_types) & set(nal_format.parameter_set_types)
        for unit_type in received_types:
            self._parameter_sets[unit_type] = [
                unit for unit in units if nal_format.get_unit_type(unit) == unit_type
            ]
        if not self.has_parameter_sets or not any(
            unit_type in nal_format.slice_types for unit_type in unit_types
        ):
            return None
        is_keyframe = any(unit_type in nal_format.keyframe_types for unit_type in unit_types)
        # A camera that uses intra refresh never sends a second keyframe.
        if not (self.is_decodable or is_keyframe or received_types):
            return None
        if (is_keyframe or not self.is_decodable) and len(received_types) < len(
            nal_format.parameter_set_types
        ):
            cached_units = [
                unit
                for unit_type in nal_format.parameter_set_types
                for unit in self._parameter_sets[unit_type]
            ]
            units = [*cached_units, *units]
        self.is_decodable = True
        return (b"\0" + START_CODE).join([b"", *units]), is_keyframe
