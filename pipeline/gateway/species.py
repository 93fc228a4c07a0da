"""Predicts the species of live tracks in a thread, within a CPU budget."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from finwake.pipeline.gateway.state import LiveState
from finwake.pipeline.runtime.ring_buffer import FrameOverwrittenError
from finwake.stages.core.messages import FrameResult
from finwake.stages.species.classifier import SpeciesClassifier, TrainingSet
from finwake.stages.species.embedding import embed_crop
from finwake.stages.species.online import OnlineSpeciesPredictor
from finwake.stages.workers.base import FrameBuffer

CPU_BUDGET = 0.1  # of one core; more names a crowd sooner, and takes CPU from tracking
MIN_POLL_INTERVAL_S = 0.05


async def predict_live_species(
    training_set: TrainingSet, state: LiveState, frame_buffer: FrameBuffer
) -> None:
    """Update `state.species_predictions` until cancelled."""
    executor = ThreadPoolExecutor(1)
    classifier = await asyncio.wrap_future(executor.submit(SpeciesClassifier, training_set))
    predictor = OnlineSpeciesPredictor(classifier)
    state.species_predictions = predictor.predictions

    def process_result(result: FrameResult) -> float:
        start_cpu_time_s = time.thread_time()
        if record := predictor.select_record(result.records):
            with suppress(FrameOverwrittenError):
                with frame_buffer.read_image(result.frame) as image:
                    embedding = embed_crop(image, record.box)
                predictor.add_embedding(record, embedding)
        return time.thread_time() - start_cpu_time_s

    while True:
        cpu_time_s = 0.0
        if state.recent_results:
            future = executor.submit(process_result, state.recent_results[-1])
            cpu_time_s = await asyncio.wrap_future(future)
        await asyncio.sleep(max(cpu_time_s / CPU_BUDGET, MIN_POLL_INTERVAL_S))
