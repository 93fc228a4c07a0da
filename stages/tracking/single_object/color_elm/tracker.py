"""The tracker of Nian et al., whose six algorithms run in the stages."""

from collections.abc import Sequence
from dataclasses import asdict, fields

import numpy as np

from finwake.stages.core.boxes import compute_center, create_box_from_center
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import RedetectionRequest
from finwake.stages.core.seeding import create_rng
from finwake.stages.core.types import (
    Array,
    Box,
    FrameAnalysis,
    FrameInfo,
    Image,
    MotionState,
    PredictedState,
    RedetectionCandidate,
)
from finwake.stages.detection.search_regions import SearchRegionScheduler
from finwake.stages.tracking.single_object.base import FrameContext, Measurement, TrackQuery
from finwake.stages.tracking.single_object.color_elm.gallery import (
    Gallery,
    UserGallery,
    compute_descriptors,
    compute_sample_boxes,
    create_gallery_entry,
)
from finwake.stages.tracking.single_object.color_elm.likelihood import (
    DistanceElm,
    compute_bhattacharyya_distances,
    compute_histograms,
    compute_target_histogram,
    fit_color_bins,
)
from finwake.stages.tracking.single_object.color_elm.mixture import (
    fit_mixture_weights,
)
from finwake.stages.tracking.single_object.color_elm.motion import (
    POSITION_SPREAD,
    ElmMotionModel,
    sample_particles,
)
from finwake.stages.tracking.single_object.color_elm.patch import Patch
from finwake.stages.tracking.single_object.color_elm.recognition import (
    RIDGE,
    DipoleClassifier,
    fit_dipole_classifier,
)
from finwake.stages.tracking.single_object.color_elm.state import (
    INITIAL_RUNNING_MEAN,
    ConfidenceGate,
    TargetState,
    compute_color_similarity,
)
from finwake.stages.tracking.single_object.color_elm.weighting import (
    update_particles,
)
from finwake.stages.tracking.single_object.elm import OnlineElm

REFERENCE_UPDATE_RATE = 0.3  # α: the fraction of the reference model that an update replaces
GALLERY_INTERVAL_S = 0.09  # between gallery entries
OCCLUSION_DELAY_S = 0.05  # after coasting for longer, a target is occluded and not just blurred
REDETECTION_DELAY_S = 0.2  # most losses recover sooner among the particles, with no search
SEARCH_SPREAD = 0.5  # σ of the candidates around a search position, in box sizes
MIN_REDETECTION_SCORE = 0.25  # for a candidate to be sent to evaluation


class ColorElmTracker:
    target_state_type = TargetState

    def __init__(self, config: TrackerConfig) -> None:
        self._seed = seed = config.seed
        self._motion_model, self._distance_elm = ElmMotionModel(seed), DistanceElm(seed)
        self._user_gallery, self.search_scheduler = (
            UserGallery(config.gallery),
            SearchRegionScheduler(),
        )

    def predict_states(
        self,
        motion_states: Sequence[MotionState],
        frame: FrameInfo,
        analysis: FrameAnalysis,
        elapsed_s: float,
    ) -> list[PredictedState]:
        return [
            self._motion_model.predict_state(
                motion_state,
                analysis.camera_motion,
                elapsed_s,
                create_rng(self._seed, motion_state.track_id, frame.sequence_number),
            )
            for motion_state in motion_states
        ]

    def initialize_target(
        self, context: FrameContext, track_id: int, box: Box
    ) -> tuple[TargetState, None]:
        """Algorithm 1."""
        regions = compute_sample_boxes(box)
        patch = Patch(context.image, context.analysis.illumination_gains, regions)
        color_bins = fit_color_bins(patch, regions)
        reference = compute_target_histogram(patch, color_bins, box)
        gallery = Gallery(
            self._user_gallery.get_descriptors(track_id), create_gallery_entry(patch, box)
        )
        (initial_distance,) = compute_bhattacharyya_distances(
            compute_histograms(patch, color_bins, regions[:1]), reference
        )
        gate = ConfidenceGate(min(compute_color_similarity(initial_distance), INITIAL_RUNNING_MEAN))
        classifier, track_ids = fit_dipole_classifier(gallery, []), [track_id]
        state = TargetState(
            color_bins,
            reference,
            reference,
            gallery,
            gate,
            classifier,
            track_ids,
            context.frame.time_s,
        )
        return state, None

    def locate_targets(
        self, context: FrameContext, states: Sequence[TargetState], queries: Sequence[TrackQuery]
    ) -> list[Measurement]:
        track_ids = [query.prediction.track_id for query in queries]
        measurements = []
        for state, query in zip(states, queries, strict=True):
            if query.time_since_update_s > OCCLUSION_DELAY_S and not state.is_occluded:
                state.mark_occluded()
            if not set(track_ids).issubset(state.fitted_track_ids):
                other_galleries = [other.gallery for other in states if other is not state]
                state.classifier = fit_dipole_classifier(state.gallery, other_galleries)
                state.fitted_track_ids = track_ids.copy()
            particles = query.prediction.particles
            if len(particles) == 1:  # a re-detection from an earlier frame
                rng = create_rng(
                    self._seed, query.prediction.track_id, context.frame.sequence_number
                )
                particles = sample_particles(query.prediction.box, POSITION_SPREAD, rng)
            patch = Patch(context.image, context.analysis.illumination_gains, particles)
            predicted_distance = self._distance_elm.predict_distance(state.distances)
            measurements.append(
                update_particles(patch, state, query, particles, predicted_distance)
            )
        return measurements

    def update_appearance(
        self, context: FrameContext, state: TargetState, track_id: int, measurement: Measurement
    ) -> None:
        cue_values = state.cue_values
        assert cue_values
        state.is_occluded = False
        state.gate.update_running_means(cue_values.similarity, measurement.confidence)
        state.append_history(cue_values)
        state.mixture_weights = fit_mixture_weights(
            np.array(state.densities), state.mixture_weights
        )
        is_due = context.frame.time_s - state.last_gallery_update_s >= GALLERY_INTERVAL_S
        if is_due and state.gate.should_add_to_gallery(measurement.confidence):
            regions = compute_sample_boxes(measurement.box)
            patch = Patch(context.image, context.analysis.illumination_gains, regions)
            state.gallery.add_entry(create_gallery_entry(patch, measurement.box))
            if not state.gate.should_keep_reference(cue_values.similarity):
                histogram = compute_target_histogram(patch, state.color_bins, measurement.box)
                state.reference_histogram = (
                    1 - REFERENCE_UPDATE_RATE
                ) * state.initial_histogram + REFERENCE_UPDATE_RATE * histogram
            state.last_gallery_update_s, state.fitted_track_ids = context.frame.time_s, []

    def export_appearance_model(self, state: TargetState) -> dict[str, Array]:
        return {
            "color_bins": state.color_bins,
            "reference": state.reference_histogram,
            "size": np.array(state.gallery.get_target_size()),
            **asdict(state.classifier),
        }

    def redetect_targets(
        self, image: Image, request: RedetectionRequest
    ) -> list[RedetectionCandidate]:
        """Search one region per frame: color selects a position, and the classifier scores it."""
        if all(track.time_since_update_s < REDETECTION_DELAY_S for track in request.lost_tracks):
            return []
        ((lost_track, search_box),) = self.search_scheduler.select_boxes(image, request, 1)
        appearance = lost_track.appearance_model
        rng = create_rng(self._seed, lost_track.track_id, request.frame.sequence_number)
        coarse_boxes = sample_particles(
            create_box_from_center(*compute_center(search_box), *appearance["size"].tolist()),
            SEARCH_SPREAD,
            rng,
        )
        patch = Patch(image, request.analysis.illumination_gains, coarse_boxes)
        distances = compute_bhattacharyya_distances(
            compute_histograms(patch, appearance["color_bins"], coarse_boxes),
            appearance["reference"],
        )
        fine_boxes = sample_particles(
            tuple(coarse_boxes[distances.argmin()].tolist()), POSITION_SPREAD, rng
        )
        classifier = DipoleClassifier(
            *(appearance[field.name] for field in fields(DipoleClassifier))
        )
        memberships = classifier.compute_memberships(compute_descriptors(patch, fine_boxes))[:, 0]
        best = memberships.argmax()
        if memberships[best] < MIN_REDETECTION_SCORE:
            return []
        return [
            RedetectionCandidate(
                lost_track.track_id, tuple(fine_boxes[best].tolist()), float(memberships[best])
            )
        ]

    def set_classifier_weights(self, state: TargetState, beta: Array) -> None:
        """Do nothing: these ELMs are small enough to fit without the learner."""

    def create_classifier(self) -> OnlineElm:
        return OnlineElm(RIDGE)
