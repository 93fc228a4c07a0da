"""The sampling design of a dive, as the recordings sheet states it. Field names are stored."""

from typing import Annotated, Self

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from finwake.pipeline.utils.value_ranges import Seconds

type Covariate = int | float | str


class SampleAttributes(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the sheet states about a dive or about one of its transects. None is not stated."""

    latitude_deg: Annotated[float, Meta(ge=-90, le=90)] | None = None
    longitude_deg: Annotated[float, Meta(ge=-180, le=180)] | None = None
    depth_m: Annotated[float, Meta(ge=0, le=11_000)] | None = None
    status: str | None = None
    width_m: Annotated[float, Meta(gt=0, le=100)] | None = None  # of the frame at the counting line
    distance_m: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    field_of_view_deg: Annotated[float, Meta(ge=5, lt=180)] | None = None  # horizontal, in water
    camera_pitch_deg: Annotated[float, Meta(ge=0, le=90)] | None = None  # below the horizontal
    count_line: Annotated[float, Meta(ge=0.1, le=0.9)] | None = None  # fraction of frame height
    smoothing_s: Annotated[float, Meta(ge=1, le=600)] | None = None
    covariates: dict[str, Covariate] | None = None  # the sheet's further columns

    def apply_defaults(self, defaults: Self) -> Self:
        """Return a copy in which each field that is not stated is taken from `defaults`."""
        stated = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(defaults, **stated)


class Transect(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An interval of the video in which fish are counted per unit area."""

    name: str
    from_s: Seconds | None = None
    to_s: Seconds | None = None
    site: str = ""
    attributes: SampleAttributes = SampleAttributes()
