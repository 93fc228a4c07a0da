"""The stage factories, and the routing table from message type to receiving stages."""

from collections.abc import Callable

from finwake.pipeline.runtime.messages import (
    BARRIER_STAGES,
    CaptureStatus,
    CheckpointBarrier,
    CommandAck,
    CommandRequest,
    DrainRequest,
    LogEvent,
    MarkerAdded,
    RecorderStatus,
    RetransmittedFrames,
    TelemetryUpdate,
    WorkerFailed,
    WorkerRestarted,
)
from finwake.stages.core import messages
from finwake.stages.core.config import TrackerConfig
from finwake.stages.core.messages import Message
from finwake.stages.workers.base import FrameBuffer, Stage, StatefulStage
from finwake.stages.workers.enhancement import EnhancementStage
from finwake.stages.workers.evaluation import EvaluationStage
from finwake.stages.workers.learner import LearnerStage
from finwake.stages.workers.prediction import PredictionStage
from finwake.stages.workers.recognition import RecognitionStage

type StageFactory = Callable[[TrackerConfig, FrameBuffer], Stage]

TRACKING_STAGES: dict[str, type[StatefulStage]] = {
    "enhancement": EnhancementStage,
    "prediction": PredictionStage,
    "evaluation": EvaluationStage,
    "recognition": RecognitionStage,
    "learner": LearnerStage,
}

SUPERVISOR = "supervisor"

type RoutingTable = dict[type[Message], tuple[str, ...]]

ROUTES: RoutingTable = {
    messages.StartRun: ("capture",),
    messages.StopRun: ("capture",),
    messages.CapturedFrame: ("enhancement",),
    messages.AnalyzedFrame: ("prediction",),
    messages.PredictedFrame: ("evaluation",),
    messages.MotionSnapshot: ("prediction",),
    messages.FrameResult: ("recorder",),
    messages.TrainingRequest: ("learner",),
    messages.TrainingResult: ("evaluation",),
    messages.DetectionRequest: ("recognition",),
    messages.DetectionResult: ("evaluation",),
    messages.RedetectionRequest: ("recognition",),
    messages.RedetectionResult: ("evaluation",),
    messages.FrameAck: ("capture",),
    messages.EndOfStream: ("recorder",),
    CheckpointBarrier: BARRIER_STAGES,
    messages.StageReady: (SUPERVISOR,),
    messages.FrameCommitted: (SUPERVISOR,),
    messages.RunComplete: (SUPERVISOR,),
    WorkerFailed: (SUPERVISOR,),
}

# In a live run, evaluation acknowledges frames, so that a slow disk does not drop any.
LIVE_ROUTES: RoutingTable = ROUTES | {
    messages.FrameResult: ("gateway", "capture", "recorder"),
    messages.FrameAck: (),
    messages.FrameCommitted: (),
    TelemetryUpdate: ("capture",),
    CommandRequest: ("capture",),
    CommandAck: ("gateway",),
    MarkerAdded: ("recorder",),
    CaptureStatus: ("gateway", "recorder", SUPERVISOR),
    RecorderStatus: ("gateway",),
    LogEvent: (SUPERVISOR,),
    WorkerRestarted: ("capture", "evaluation", "gateway"),
    DrainRequest: ("evaluation",),
    RetransmittedFrames: ("recorder",),
}
# In a live run, only the newest queued message of each of these types is handled.
CONFLATED_MESSAGES = (messages.DetectionRequest, messages.RedetectionRequest)
# Each of these counts as one job in the receiving stage's statistics.
JOB_MESSAGES = (
    messages.CapturedFrame,
    messages.AnalyzedFrame,
    messages.PredictedFrame,
    messages.FrameResult,
    messages.FrameAck,
    messages.TrainingRequest,
    messages.DetectionRequest,
    messages.RedetectionRequest,
)
