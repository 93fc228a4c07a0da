"""Parses units, and converts values to the units of the telemetry fields."""

from typing import NamedTuple

from finwake.stages.core.errors import FinwakeError


class Unit(NamedTuple):
    dimension: str
    factor: float = 1.0
    offset: float = 0.0

    def convert_value(self, value: float) -> float:
        return (value - self.offset) * self.factor


_UNIT_ALIASES = {
    "m meter meters metre metres": Unit("length"),
    "cm": Unit("length", 0.01),
    "mm": Unit("length", 0.001),
    "ft feet foot": Unit("length", 0.3048),
    "c oc degc celsius degreesc degreec degreescelsius": Unit("temperature"),
    "f of degf fahrenheit degreesf degreef": Unit("temperature", 5 / 9, 32),
    "ms mps ms1": Unit("speed"),
    "cms": Unit("speed", 0.01),
    "fts fps": Unit("speed", 0.3048),
    "kn kt kts knot knots": Unit("speed", 1852 / 3600),
    "kmh kph": Unit("speed", 1 / 3.6),
    "mph": Unit("speed", 0.44704),
    "deg degree degrees degreesnorth degreeseast dd °": Unit("angle"),
    "rad radians": Unit("angle", 57.29577951308232),
    "% percent pct": Unit("ratio", 0.01),
    "fraction": Unit("ratio"),
}
_UNITS = {name: unit for names, unit in _UNIT_ALIASES.items() for name in names.split()}
_UNIT_SYSTEMS = {"metric": "m,C,m/s", "imperial": "ft,F"}
FIELD_DIMENSIONS = {
    "depth_m": "length",
    "altitude_m": "length",
    "water_temp_c": "temperature",
    "speed_m_s": "speed",
    "current_m_s": "speed",
    "heading_deg": "angle",
    "latitude_deg": "angle",
    "longitude_deg": "angle",
    "lights": "ratio",
    "tilt": "ratio",
}


def parse_unit(text: str) -> Unit | None:
    letters = "".join(
        character
        for character in text.lower().replace("º", "")
        if character.isalnum() or character == "%"
    )
    return _UNITS.get(letters or text.strip())


def parse_units_option(text: str | None) -> dict[str, Unit]:
    """Return the units of `--units` by dimension, or raise `FinwakeError`."""
    units = {}
    for word in _UNIT_SYSTEMS.get((text or "").lower(), text or "").replace(",", " ").split():
        if (unit := parse_unit(word)) is None:
            raise FinwakeError(
                f"--units takes metric, imperial or a list such as ft,F,kn, and not {word!r}"
            )
        units[unit.dimension] = unit
    return units
