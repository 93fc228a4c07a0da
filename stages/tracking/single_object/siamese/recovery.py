"""Searches the frame for lost targets. The gate decides on each candidate, in a later frame."""

import numpy as np
from msgspec.structs import replace

from finwake.stages.core.boxes import compute_center, compute_iou_batch, create_box_from_center
from finwake.stages.core.messages import RedetectionRequest
from finwake.stages.core.parameters import SIAMESE
from finwake.stages.core.types import Image, RedetectionCandidate
from finwake.stages.detection.search_regions import SearchRegionScheduler
from finwake.stages.models.preprocessing import compute_search_region, crop_search_region
from finwake.stages.tracking.single_object.siamese.appearance import (
    AppearanceModel,
    TargetClassifier,
    extract_descriptor,
)
from finwake.stages.tracking.single_object.siamese.response import NetworkInput, compute_responses
from finwake.stages.tracking.single_object.siamese.scoring import score_proposals


class Redetector:
    def __init__(self, classifier: TargetClassifier) -> None:
        self._classifier = classifier

    def redetect_targets(
        self, image: Image, request: RedetectionRequest, scheduler: SearchRegionScheduler
    ) -> list[RedetectionCandidate]:
        """Return the best candidate of each lost target that has one."""
        appearances, queries = {}, []
        for query in request.lost_tracks:
            if query.time_since_update_s >= SIAMESE.redetection_delay_s:
                appearance = appearances[query.track_id] = AppearanceModel(**query.appearance_model)
                box = create_box_from_center(*compute_center(query.box), *appearance.mean_size)
                queries.append(replace(query, box=box))
        if not queries:
            return []
        selections = scheduler.select_boxes(
            image, replace(request, lost_tracks=queries), SIAMESE.redetection_crop_count
        )
        inputs = []
        for query, box in selections:
            crop = crop_search_region(image, region := compute_search_region(box))
            inputs.append(NetworkInput(region, crop, crop, appearances[query.track_id].template))
        candidates = []
        for (query, _), response in zip(selections, compute_responses(inputs), strict=True):
            appearance = appearances[query.track_id]
            boxes, scores = score_proposals(response, appearance, self._classifier)
            if request.occupied_boxes:
                ious = compute_iou_batch(boxes[:, None], np.array(request.occupied_boxes))
                scores *= 1 - ious.max(axis=1)
            box = tuple(boxes[scores.argmax()].tolist())
            distance = appearance.compute_gallery_distance(extract_descriptor(response, box))
            score = float(scores.max()) / appearance.mean_score / (1 + distance)
            if score > SIAMESE.min_redetection_score:
                candidates.append(RedetectionCandidate(query.track_id, box, score))
        candidates.sort(key=lambda candidate: candidate.score)
        return list({candidate.track_id: candidate for candidate in candidates}.values())
