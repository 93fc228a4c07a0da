import errno

import pytest

from finwake.pipeline.utils.files import write_atomically


def test_full_disk_error_names_the_target_and_keeps_the_old_file(tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    with pytest.raises(OSError) as raised, write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert raised.value.filename == str(path)
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]
