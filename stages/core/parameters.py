"""The tuning parameters of detection and multi-object tracking.

They are not user settings. `benchmarks.accuracy.ablation` changes them to measure what each does.
A "length" is the diagonal of a fish's box.
"""

from dataclasses import dataclass


@dataclass(slots=True)
class DetectionParameters:
    # Video time between detections. Less confirms fish sooner, and costs CPU time.
    interval_s: float = 0.115
    # Area to which a frame is scaled. More finds smaller fish, and costs CPU time.
    input_area_px: int = 640 * 352
    # Largest enlargement of a small frame. More finds smaller fish, and more noise.
    max_upscale: float = 1.6
    # Time constant of the background. More reveals slower fish, and follows the light later.
    background_time_s: float = 3.0
    # Score below which a box is discarded. Less bridges more gaps, and prolongs false tracks.
    min_score: float = 0.17
    # IoU above which the weaker of two boxes is suppressed. More separates crossing fish.
    nms_iou: float = 0.5
    # The same for the fraction of either box inside the other, which suppresses body parts.
    nms_ioa: float = 0.8


@dataclass(slots=True)
class AssociationParameters:
    # Score from which a detection is matched first and can recover a lost track.
    confident_score: float = 0.35
    # Score from which an unmatched detection starts a tentative track.
    tentative_score: float = 0.18
    # Standard deviation of a tracked fish's position, in lengths.
    position_deviation: float = 0.25
    # Its growth with the square root of the seconds since the fish was last seen alone.
    position_diffusion: float = 1.0
    # Standard deviation of the logarithm of the ratio of two lengths of one fish.
    size_deviation: float = 0.4
    # Cost of a complete mismatch in appearance. More prevents swaps, and splits turning fish.
    identity_cost: float = 4.0
    # Extra cost of a tentative track, so that an existing id is preferred.
    tentative_cost: float = 1.0
    # Largest cost of a match, as a negative log likelihood. More splits less, and swaps more.
    max_cost: float = 6.0
    # The same for a weak detection. More sustains faint fish, and drags tracks onto scenery.
    max_weak_cost: float = 2.5
    # The same for a lost track, or for two tracklets in the second pass.
    max_reidentification_cost: float = 5.0
    # IoU below which a match restarts the single-object tracker on the detection.
    restart_iou: float = 0.5
    # IoU above which two tracks are on one fish. Less separates crossing fish.
    duplicate_iou: float = 0.7


@dataclass(slots=True)
class LifeCycleParameters:
    # The fish probability that confirms a track, at a sensitivity of 0 and of 1.
    confirmation_probabilities: tuple[float, float] = (0.95, 0.25)
    # How long a track goes without a detection. More bridges misses, and lingers on scenery.
    detection_timeout_s: float = 0.6
    # How long a hidden fish has `predicted` rows. Later predictions are mostly wrong.
    coast_timeout_s: float = 0.5
    # How long a lost fish keeps its id. More risks giving the id to another fish.
    lost_timeout_s: float = 10.0


@dataclass(slots=True)
class SiameseParameters:
    """The default single-object tracker. A "relative score" is a score over its running mean."""

    # Ridge penalty of the motion ELM. More trusts constant velocity over the learned residual.
    motion_ridge: float = 6.0
    # Time constant of a hidden target's speed. More suits straight swimmers, and overshoots turns.
    velocity_decay_s: float = 0.4
    # Weight of a box that overlaps no particle. More follows darts, and jumps to other fish.
    motion_prior_floor: float = 0.12
    # Fraction of a score that the OS-ELM can remove. More rejects distractors, and new poses.
    classifier_weight: float = 0.5
    # Fraction of the previous size that is kept. More is steadier, and lags a turn.
    size_inertia: float = 0.25
    # Largest factor between the user's box and the network's. More keeps a bad first box's error.
    max_size_correction: float = 1.1
    # Sudden growth in length that starts a second hypothesis. Less costs CPU time at every turn.
    merge_size_ratio: float = 1.25

    # The gate's log-odds with no evidence. More recovers more targets, and more distractors.
    gate_bias: float = -2.6
    # Log-odds per unit of relative score. More trusts the network, which scores any similar fish.
    gate_score_weight: float = 5.0
    # Log-odds per log(1 + gallery distance). More rejects occluders, and changes of light.
    gate_gallery_weight: float = 2.5
    # Log-odds per logarithm of a drop in frame difference. More rejects stones, and resting fish.
    gate_motion_weight: float = 5.0
    # Log-odds per unit of IoU with the prediction. More survives turns, and drifts to scenery.
    gate_continuity_weight: float = 5.5
    # Time constant of that term after a miss. More bridges longer misses, and accepts occluders.
    continuity_decay_s: float = 0.15
    # Log-odds per log(1 + relative distance²) of a re-detection. More rejects fast targets too.
    gate_distance_weight: float = 3.7
    # Log-odds above which the appearance is updated. Less adapts sooner, and learns occluders.
    update_log_odds: float = 2.5
    # Log-odds above which a rejected box still guides coasting. Less follows distractors too.
    weak_log_odds: float = -2.0
    # Slope and intercept from the gate's log-odds to those of `confidence`. They change no box.
    confidence_calibration: tuple[float, float] = (0.3, 1.8)

    # Least time between appearance updates. Less adapts sooner, and costs CPU time.
    update_interval_s: float = 0.09
    # Fraction of the recent template that an update replaces. More adapts sooner, and drifts.
    template_rate: float = 0.25
    # The same for the running means of size and score.
    running_mean_rate: float = 0.08
    # How long template matching can replace the network. More saves CPU time, and boxes lag.
    matching_duration_s: float = 0.11
    # Correlation that template matching needs. Less saves CPU time, and boxes lag.
    min_matching_correlation: float = 0.86

    # Time after a miss before re-detection starts. Less recovers sooner, and costs CPU time.
    redetection_delay_s: float = 0.1
    # Search regions per frame, for all lost targets. More recovers sooner, and costs CPU time.
    redetection_crop_count: int = 2
    # Relative score over (1 + gallery distance) that sends a candidate to the gate.
    min_redetection_score: float = 0.22


DETECTION = DetectionParameters()
ASSOCIATION = AssociationParameters()
LIFE_CYCLE = LifeCycleParameters()
SIAMESE = SiameseParameters()
