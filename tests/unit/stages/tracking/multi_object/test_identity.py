import numpy as np

from finwake.stages.core.types import Detections
from finwake.stages.detection.descriptors import DESCRIPTOR_LENGTH
from finwake.stages.tracking.multi_object.identity import (
    compute_hidden_activations,
    create_identity_batches,
    create_identity_classifier,
)


def test_training_against_a_similar_neighbor_widens_the_margin():
    rng, classifier = np.random.default_rng(0), create_identity_classifier()
    means = np.array([[0.0], [0.5]]) * np.ones(DESCRIPTOR_LENGTH)
    boxes = np.array([[0, 0, 10, 10], [50, 0, 10, 10]])
    for _ in range(20):
        detections = Detections(boxes, np.ones(2), means + rng.normal(0, 0.2, means.shape))
        batch = create_identity_batches(detections, {7: 0, 8: 1})[0]
        weights = classifier.partial_fit(batch.hidden_activations, batch.targets, batch.weights)
    hidden = compute_hidden_activations(means)
    own, neighbor = hidden @ weights
    assert batch.track_id == 7
    assert own > 0.9
    assert own - neighbor > 1.5 * (1 - hidden[0] @ hidden[1])
    assert abs(compute_hidden_activations(means[0] + 5) @ weights) < 0.3
