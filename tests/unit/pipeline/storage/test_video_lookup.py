import pytest
from synthetic_dives import write_dive

from finwake.pipeline.storage.database import DiveDatabase
from finwake.pipeline.storage.video_lookup import find_chapters
from finwake.stages.core.errors import FinwakeError


def test_moved_video_is_found_by_its_fingerprint(tmp_path):
    (video := tmp_path / "old/videos/day 1/a.mp4").parent.mkdir(parents=True)
    video.write_text("the video")
    write_dive(tmp_path / "old/dives/day 1/a", {}, 0, video=video)
    survey = (tmp_path / "old").rename(tmp_path / "new")
    with DiveDatabase(survey / "dives/day 1/a") as database:
        assert find_chapters(database)[0].path.samefile(survey / "videos/day 1/a.mp4")
        archive = (survey / "videos").rename(tmp_path / "archive")
        assert find_chapters(database, archive)[0].path == archive / "day 1/a.mp4"
        (survey / "a.mp4").write_text("another")
        with pytest.raises(FinwakeError, match="--video"):
            find_chapters(database)
