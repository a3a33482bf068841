import os
import shutil

import pytest
from s3_server import bucket, s3_server  # noqa: F401
from trainer_logs import entries, state_text, write_checkpoint, write_file

from runlake.pipeline.sources.files import LocalStorage

pytestmark = pytest.mark.many_loads


def save(output, step, weights, seed=0):
    """Returns the checkpoint's folder, and its size."""
    state = write_checkpoint(output, entries(step, seed))
    write_file(state.parent / "model.safetensors", b"w" * weights)
    return state.parent, state.stat().st_size + weights


def sizes(lake):
    return lake.rows("select step, on_disk, checkpoint_bytes from checkpoints order by all")


@pytest.fixture
def touched(monkeypatch):
    """The names of what is listed, described or opened."""
    seen = {"list": [], "describe": [], "open": []}
    for method, names in seen.items():

        def noting(storage, path, real=getattr(LocalStorage, method), names=names):  # noqa: B008
            names.append(os.path.basename(path))
            return real(storage, path)

        monkeypatch.setattr(LocalStorage, method, noting)
    return seen


def test_a_checkpoint_is_measured_once_and_never_opened(src, lake, touched):
    folder, size = save(src / "a", 5, 1000)
    write_file(folder / "global_step5" / "rank0" / "optim.pt", b"o" * 300)
    (folder / "data").symlink_to(write_file(src.parent / "data" / "big.bin", b"d" * 999).parent)
    lake.ingest(src, jobs=1)
    assert sizes(lake) == [(5, True, size + 300)]
    assert set(touched["open"]) == {"trainer_state.json"}
    for names in touched.values():
        names.clear()
    assert lake.ingest(src).snapshot is None
    assert set(touched["describe"]) == {"trainer_state.json"}
    assert "global_step5" not in touched["list"]


def test_a_checkpoint_that_was_still_being_written(src, lake, touched):
    folder, size = save(src / "a", 5, 1000)
    (folder / "optimizer.pt").write_bytes(b"o" * 10)
    lake.ingest(src)
    assert lake.ingest(src).snapshot is None
    write_file(folder / "optimizer.pt", b"o" * 500)
    lake.ingest(src)
    assert sizes(lake) == [(5, True, size + 500)]
    touched["describe"].clear()
    lake.ingest(src)
    assert "optimizer.pt" not in touched["describe"]
    (folder / "optimizer.pt").unlink()
    lake.ingest(src)
    assert sizes(lake) == [(5, True, size)]


def test_rotation_and_overwriting(src, lake):
    (first, rotated), _ = save(src / "a", 5, 100), save(src / "a", 10, 200)
    lake.ingest(src)
    shutil.rmtree(first)
    _, size = save(src / "a", 10, 300, seed=1)
    lake.ingest(src)
    assert sizes(lake) == [(5, False, rotated), (10, False, None), (10, True, size)]


def test_sizes_in_an_object_store(bucket, lake):  # noqa: F811
    state = state_text(entries(5)).encode()
    for name, data in (("trainer_state.json", state), ("global_step5/optim.pt", b"o" * 300)):
        bucket.fs.pipe(f"{bucket.name}/runs/a/checkpoint-5/{name}", data)
    lake.ingest(f"s3://{bucket.name}/runs")
    assert sizes(lake) == [(5, True, len(state) + 300)]
    assert lake.ingest(f"s3://{bucket.name}/runs").snapshot is None
