"""Lists a dive's tracks for the grid of crops."""

import zlib
from typing import Any

from finwake.pipeline.review.overview import DiveOverview
from finwake.pipeline.review.suggestions import Suggestions
from finwake.stages.species.classifier import NOT_A_FISH, UNKNOWN, Prediction


def list_tracks(overview: DiveOverview, suggestions: Suggestions) -> list[dict[str, Any]]:
    """A track's `certainty` is its suggestion's probability, or else its mean confidence.

    A suggestion's `species` is None if accepting it deletes the track.
    """
    tracks = []
    for track_id, (frame_rows, confidences) in overview.tracks.items():
        label, certainty = suggestions.predictions.get(track_id, Prediction(UNKNOWN, 0))
        suggestion = {"label": label, "species": None if label == NOT_A_FISH else label}
        tracks.append(
            {
                "track_id": track_id,
                "crop_key": f"{track_id} {zlib.crc32(confidences, zlib.crc32(frame_rows))}",
                "frame": int(overview.frame_indices[frame_rows[confidences.argmax()]]),
                "species": overview.species.get(track_id, ""),
                "is_counted": track_id not in overview.uncounted_track_ids,
                "suggestion": None if label == UNKNOWN else suggestion,
                "certainty": float(confidences.mean()) / 100 if label == UNKNOWN else certainty,
                "similarity_rank": suggestions.similarity_ranks.get(track_id, 0),
            }
        )
    return tracks
