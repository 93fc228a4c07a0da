"""The Siamese tracker: its per-target state, and the steps that each stage calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace

import cv2
import numpy as np

from finwake.stages.core.boxes import (
    compute_center,
    compute_length,
    create_box_from_center,
    fuse_boxes,
)
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import RedetectionRequest
from finwake.stages.core.parameters import SIAMESE
from finwake.stages.core.seeding import sample_uniform
from finwake.stages.core.transforms import warp_box
from finwake.stages.core.types import (
    Array,
    Box,
    FrameAnalysis,
    FrameInfo,
    Image,
    MotionState,
    PredictedState,
    RedetectionCandidate,
    TrainingBatch,
)
from finwake.stages.detection.search_regions import SearchRegionScheduler
from finwake.stages.models.postprocessing import decode_top_cells
from finwake.stages.models.preprocessing import (
    EMBEDDING_SIZE,
    FRAME_DIFFERENCE_INTERVAL_S,
    TEMPLATE_GRID_SIZE,
    align_previous_crop,
    compute_search_region,
    crop_search_region,
)
from finwake.stages.tracking.single_object.base import FrameContext, Measurement, TrackQuery
from finwake.stages.tracking.single_object.elm import OnlineElm
from finwake.stages.tracking.single_object.siamese.appearance import (
    FORGETTING_FACTOR,
    NODE_COUNT,
    RIDGE,
    AppearanceModel,
    TargetClassifier,
    extract_descriptor,
)
from finwake.stages.tracking.single_object.siamese.gating import (
    GateDecision,
    GateEvidence,
    validate_measurement,
)
from finwake.stages.tracking.single_object.siamese.hypothesis import (
    LIFETIME_S,
    MAX_GROWTH_TIME_S,
    SNAPSHOT_COUNT,
    SecondaryHypothesis,
    TargetSnapshot,
    create_hypothesis,
)
from finwake.stages.tracking.single_object.siamese.motion import ElmMotionModel
from finwake.stages.tracking.single_object.siamese.recovery import Redetector
from finwake.stages.tracking.single_object.siamese.response import (
    NOISE_LEVELS,
    NetworkInput,
    NetworkResponse,
    compute_responses,
)
from finwake.stages.tracking.single_object.siamese.scoring import (
    MODE_IOU,
    PARTICLE_COUNT,
    compute_occlusion_ratio,
    score_proposals,
    smooth_box,
    update_particles,
)
from finwake.stages.tracking.single_object.siamese.template_matching import (
    extract_patch,
    match_template,
)

EMPTY_TEMPLATE = np.zeros((2 * TEMPLATE_GRID_SIZE**2, EMBEDDING_SIZE), np.float32)
INITIAL_MEAN_SCORE = 0.65
INITIAL_BATCH_WEIGHT = 3.0  # relative to a later batch of the classifier
REGION_SCALE_RANGE = (0.8, 1.3)  # of the mean size; limits feedback from a wrong box


@dataclass(slots=True)
class PastCrop:
    time_s: float
    region: Box  # moved with the camera since then
    pixels: np.ndarray


@dataclass(slots=True)
class TargetState:
    appearance: AppearanceModel
    patch: np.ndarray  # of the latest reliable box from the network
    sequence_number: int  # of the frame that the regions of `past_crops` refer to
    past_crops: list[PastCrop]  # oldest first
    update_time_s: float  # of the appearance model
    matching_deadline_s: float  # template matching may replace the network until this time
    confidence: float = 1.0  # of `patch`
    snapshots: list[TargetSnapshot] = field(default_factory=list)  # oldest first
    hypothesis: SecondaryHypothesis | None = None

    def advance_frame(self, context: FrameContext) -> None:
        """Move the past crops with the camera, and drop those that are no longer needed."""
        frame, crops = context.frame, self.past_crops
        if frame.sequence_number != self.sequence_number + 1:
            crops.clear()
        while len(crops) > 1 and frame.time_s - crops[1].time_s >= FRAME_DIFFERENCE_INTERVAL_S:
            del crops[0]
        for crop in crops:
            crop.region = warp_box(crop.region, context.analysis.camera_motion)
        self.sequence_number = frame.sequence_number

    def create_network_input(
        self, image: Image, box: Box, appearance: AppearanceModel
    ) -> NetworkInput:
        """Return the input for a search around `box`."""
        ratio = compute_length(box) / math.hypot(*appearance.mean_size)
        scale = min(max(ratio, REGION_SCALE_RANGE[0]), REGION_SCALE_RANGE[1]) / ratio
        box = create_box_from_center(*compute_center(box), scale * box[2], scale * box[3])
        region = compute_search_region(box)
        crop = previous_crop = crop_search_region(image, region)
        if self.past_crops:
            past = self.past_crops[0]
            previous_crop = align_previous_crop(past.pixels, past.region, crop, region)
        return NetworkInput(region, crop, previous_crop, appearance.template)


class SiameseTracker:
    """Implements `SingleObjectTracker`."""

    target_state_type = TargetState

    def __init__(self, config: TrackerConfig) -> None:
        self._seed = config.seed
        self._motion_model = ElmMotionModel(config.seed)
        self._classifier = TargetClassifier(config.seed)
        self._redetector = Redetector(self._classifier)
        self.search_scheduler = SearchRegionScheduler()
        # The responses and scores that the gate chose in this frame for `update_appearance`.
        self._pending_updates: dict[int, tuple[NetworkResponse, float]] = {}

    def predict_states(
        self,
        motion_states: Sequence[MotionState],
        frame: FrameInfo,
        analysis: FrameAnalysis,
        elapsed_s: float,
    ) -> list[PredictedState]:
        predict_state = self._motion_model.predict_state
        return [predict_state(state, analysis.camera_motion, elapsed_s) for state in motion_states]

    def initialize_target(
        self, context: FrameContext, track_id: int, box: Box
    ) -> tuple[TargetState, TrainingBatch]:
        """Learn the target as it is, mirrored and rotated, since a fish will turn."""
        region, rotated_box = compute_search_region(box), (0, 0, box[3], box[2])
        crop = crop_search_region(context.image, region)
        transposed = cv2.transpose(crop)
        crops = [crop, cv2.flip(crop, 1), transposed, cv2.flip(transposed, 0)]
        boxes = [box, box, rotated_box, rotated_box]
        responses = compute_responses(
            [
                NetworkInput(compute_search_region(view_box), view, view, EMPTY_TEMPLATE)
                for view, view_box in zip(crops, boxes, strict=True)
            ]
        )
        template = np.tile(responses[0].sample_template(box), (2, 1))
        appearance = AppearanceModel(
            template=template,
            gallery=np.array([*map(extract_descriptor, responses, boxes, strict=True)]),
            classifier_weights=np.zeros(NODE_COUNT, np.float32),
            mean_color=np.array(cv2.mean(crop)[:3], np.float32),
            running_means=np.array([*box[2:], INITIAL_MEAN_SCORE, NOISE_LEVELS], np.float32),
            size_correction=_fit_size_correction(NetworkInput(region, crop, crop, template), box),
        )
        samples = [
            self._classifier.sample_cells(response, appearance.mean_color, view_box)
            for response, view_box in zip(responses, boxes, strict=True)
        ]
        activations, labels, weights = map(np.concatenate, zip(*samples, strict=True))
        weights *= INITIAL_BATCH_WEIGHT / len(samples)
        frame, patch = context.frame, extract_patch(context.image, box)
        past_crops = [PastCrop(frame.time_s, region, crop)]
        state = TargetState(
            appearance, patch, frame.sequence_number, past_crops, frame.time_s, frame.time_s
        )
        return state, TrainingBatch(track_id, activations, labels, weights)

    def locate_targets(
        self, context: FrameContext, states: Sequence[TargetState], queries: Sequence[TrackQuery]
    ) -> list[Measurement]:
        """Try template matching, and run the network in one batch for the other targets."""
        self._pending_updates.clear()
        measurements, inputs = {}, {}
        for index, (state, query) in enumerate(zip(states, queries, strict=True)):
            state.advance_frame(context)
            if measurement := _measure_by_matching(context, state, query):
                measurements[index] = measurement
            else:
                box = query.prediction.box
                inputs[index] = state.create_network_input(context.image, box, state.appearance)
        for index, response in zip(inputs, compute_responses([*inputs.values()]), strict=True):
            state, query = states[index], queries[index]
            primary = self._measure(context, state, query, response)
            measurements[index] = self._test_hypothesis(context, state, query, primary) or primary
        return [measurements[index] for index in range(len(states))]

    def _measure(
        self,
        context: FrameContext,
        state: TargetState,
        query: TrackQuery,
        response: NetworkResponse,
    ) -> Measurement:
        """Estimate the box from the network's response, and pass it through the gate."""
        frame, prediction, appearance = context.frame, query.prediction, state.appearance
        state.past_crops.append(PastCrop(frame.time_s, response.region, response.crop))
        offset = sample_uniform(self._seed, prediction.track_id, frame.sequence_number)
        boxes, scores = score_proposals(response, appearance, self._classifier)
        measured, score, particles = update_particles(boxes, scores, query, offset)
        occlusion_ratio = compute_occlusion_ratio(query)
        box = smooth_box(measured, prediction.box, occlusion_ratio)
        relative_score = score / appearance.mean_score
        distance = appearance.compute_gallery_distance(extract_descriptor(response, box))
        motion = response.measure_motion(measured) or appearance.mean_motion
        evidence = GateEvidence(measured, relative_score, distance, motion / appearance.mean_motion)
        decision, confidence = validate_measurement(evidence, query)
        state.matching_deadline_s = frame.time_s
        if decision == GateDecision.UPDATE and not occlusion_ratio:
            state.patch, state.confidence = extract_patch(context.image, box), confidence
            state.matching_deadline_s += SIAMESE.matching_duration_s
            if frame.time_s >= state.update_time_s + SIAMESE.update_interval_s:
                self._pending_updates[prediction.track_id] = response, score
        return Measurement(
            box,
            decision in (GateDecision.ACCEPT, GateDecision.UPDATE),
            confidence,
            particles,
            np.full(len(particles), 1 / len(particles), np.float32),
            has_weak_measurement=decision == GateDecision.WEAK,
            is_overlapping=occlusion_ratio > 0,
        )

    def _test_hypothesis(
        self, context: FrameContext, state: TargetState, query: TrackQuery, primary: Measurement
    ) -> Measurement | None:
        """Start or update the secondary hypothesis, and return it if it replaces `primary`."""
        time_s, hypothesis = context.frame.time_s, state.hypothesis
        age_s = time_s - hypothesis.start_s if hypothesis else math.inf
        if age_s > LIFETIME_S:
            hypothesis = None
        if age_s > MAX_GROWTH_TIME_S and primary.is_accepted and not primary.is_overlapping:
            hypothesis = create_hypothesis(state.snapshots, primary.box, time_s) or hypothesis
        state.hypothesis = hypothesis
        if not hypothesis or not hypothesis.advance_time(time_s):
            return None
        appearance = hypothesis.appearance
        network_input = state.create_network_input(context.image, hypothesis.box, appearance)
        (response,) = compute_responses([network_input])
        boxes, scores = score_proposals(response, appearance, self._classifier)
        if not hypothesis.update_box(boxes, scores, [primary.box, *query.neighbor_boxes]):
            return None
        state.appearance, state.hypothesis, state.snapshots = appearance, None, []
        state.matching_deadline_s = time_s
        self._pending_updates.pop(query.prediction.track_id, None)
        particles = np.full_like(primary.particles, hypothesis.box)
        return replace(
            primary, box=hypothesis.box, is_accepted=True, particles=particles, is_overlapping=True
        )

    def update_appearance(
        self, context: FrameContext, state: TargetState, track_id: int, measurement: Measurement
    ) -> TrainingBatch | None:
        if track_id not in self._pending_updates:
            return None
        response, score = self._pending_updates.pop(track_id)
        state.update_time_s = context.frame.time_s
        state.appearance.add_sample(response, measurement.box, score)
        snapshot = TargetSnapshot(state.update_time_s, measurement.box, replace(state.appearance))
        state.snapshots = [*state.snapshots[1 - SNAPSHOT_COUNT :], snapshot]
        samples = self._classifier.sample_cells(
            response, state.appearance.mean_color, measurement.box
        )
        return TrainingBatch(track_id, *samples)

    def set_classifier_weights(self, state: TargetState, beta: Array) -> None:
        state.appearance.classifier_weights = beta

    def export_appearance_model(self, state: TargetState) -> dict[str, Array]:
        return {item.name: getattr(state.appearance, item.name) for item in fields(AppearanceModel)}

    def redetect_targets(
        self, image: Image, request: RedetectionRequest
    ) -> list[RedetectionCandidate]:
        return self._redetector.redetect_targets(image, request, self.search_scheduler)

    def create_classifier(self) -> OnlineElm:
        return OnlineElm(RIDGE, FORGETTING_FACTOR)


def _fit_size_correction(network_input: NetworkInput, box: Box) -> Array:
    """Return the factors that scale the network's first box towards the size of `box`."""
    (response,) = compute_responses([network_input])
    _, boxes, scores = decode_top_cells(response.outputs, response.region, PARTICLE_COUNT)
    proposed = fuse_boxes(boxes, scores, MODE_IOU)[0]
    ratios = np.divide(box[2:], proposed[2:])
    # One side's ratio is noisy, so each is averaged with the diagonal's.
    ratios = np.sqrt(ratios * compute_length(box) / compute_length(proposed))
    limit = SIAMESE.max_size_correction
    return np.clip(ratios, 1 / limit, limit).astype(np.float32)


def _measure_by_matching(
    context: FrameContext, state: TargetState, query: TrackQuery
) -> Measurement | None:
    """Return a measurement from template matching, or None if the network has to run."""
    is_due = context.frame.time_s >= state.matching_deadline_s
    if is_due or query.time_since_update_s or compute_occlusion_ratio(query):
        return None
    prediction = query.prediction
    box, correlation = match_template(state.patch, context.image, prediction.box)
    if not box or correlation < SIAMESE.min_matching_correlation:
        return None
    particles = prediction.particles + np.subtract(box, prediction.box, dtype=np.float32)
    return Measurement(box, True, state.confidence, particles, prediction.weights)
