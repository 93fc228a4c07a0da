"""An action is the corrections of one gesture. It is listed, removed and restored as a whole."""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from finwake.pipeline.storage.corrections import (
    AddBoxes,
    Correction,
    DeleteTrack,
    FrameRangeLabel,
    MergeTracks,
    SetSchoolCount,
    SetSpecies,
    SignOffMaxN,
    SplitTrack,
    format_correction,
)

_RANGE_VERBS = {
    "counted": "count only",
    "skipped": "exclude",
    "reviewed": "mark as reviewed",
    "transect": "mark as a transect",
}


@dataclass
class Action:
    corrections: list[Correction] = field(default_factory=list)
    # For each correction, the tracks that it changed when last applied; None if it did not apply.
    edited_track_ids: list[list[int] | None] = field(default_factory=list)
    id: str = field(default_factory=lambda: secrets.token_hex(6))
    is_removed: bool = False

    def get_track_ids(self) -> set[int]:
        return {track_id for track_ids in self.edited_track_ids for track_id in track_ids or ()}

    def has_correction(self, *types: type) -> bool:
        return any(isinstance(correction, types) for correction in self.corrections)

    def describe(self) -> str:
        correction, track_ids = self.corrections[0], self.edited_track_ids[0]
        if track_ids is None:
            return f"{format_correction(correction)} (not applied)"
        match correction:
            case FrameRangeLabel(role=role, first_frame=first_frame, last_frame=last_frame):
                return f"{_RANGE_VERBS[role]} frames {first_frame} to {last_frame}"
            case SplitTrack():
                return f"split track {track_ids[0]} at frame {correction.track.frame}"
            case MergeTracks():
                return f"merge tracks {' and '.join(map(str, track_ids))}"
            case AddBoxes():
                verb = "fix" if correction.track else "add"
                track = f"track {min(track_ids)} {getattr(self.corrections[-1], 'species', '')}"
                return f"{verb} {track.strip()} at frame {correction.boxes[0].frame}"
            case SetSpecies() | DeleteTrack():
                return self._describe_track_edits(track_ids[0])
        return format_correction(correction)

    def serialize(self) -> dict[str, Any]:
        """Return the action's entry in the page's list, with the frame and track to go to."""
        return {
            "id": self.id,
            "description": self.describe(),
            "frame": _get_frame_index(self.corrections[0]),
            "track_id": min(self.edited_track_ids[0] or [], default=None),
        }

    def _describe_track_edits(self, first_track_id: int) -> str:
        counts = Counter(getattr(correction, "species", None) for correction in self.corrections)
        phrases = []
        for species, count in counts.items():
            tracks = f"{count} tracks" if count > 1 else "1 track"
            tracks = tracks if len(self.corrections) > 1 else f"track {first_track_id}"
            verb = "delete" if species is None else "name" if species else "clear the name of"
            phrases.append(f"{verb} {tracks} {species or ''}".strip())
        return ", ".join(phrases)


def group_actions(corrections: list[Correction]) -> list[Action]:
    """Group stored corrections by `action_id`. A correction with none is an action of its own."""
    groups = groupby(enumerate(corrections), lambda item: item[1].action_id or item[0])
    return [Action([correction for _, correction in items]) for _, items in groups]


def _get_frame_index(correction: Correction) -> int:
    match correction:
        case FrameRangeLabel():
            return correction.first_frame
        case AddBoxes():
            return correction.boxes[0].frame
        case SetSchoolCount() | SignOffMaxN():
            return correction.frame
    return correction.track.frame
