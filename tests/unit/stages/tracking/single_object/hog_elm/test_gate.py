from finwake.stages.tracking.single_object.hog_elm.tracker import ConfidenceGate


def test_partly_occluded_target_is_visible_without_update():
    gate = ConfidenceGate(mean_score=0.8)
    assert gate.is_visible(0.3, is_lost=False)
    assert not gate.should_update(0.3)
    assert gate.should_update(0.7)


def test_lost_target_has_higher_threshold():
    assert not ConfidenceGate(mean_score=0.8).is_visible(0.3, is_lost=True)
    assert ConfidenceGate(mean_score=0.8).is_visible(0.6, is_lost=True)
