import pytest

from suffstat.io.files import joining
from suffstat.io.files.text import chunks


@pytest.fixture
def saved(tmp_path):
    """saved(text, name) writes a file, with a line break for each " / ", and gives its path."""

    def write(text, name="data.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        lines = text if isinstance(text, bytes) else (text.replace(" / ", "\n") + "\n").encode()
        path.write_bytes(lines)
        return path

    return write


@pytest.fixture(params=[1 << 23, 150])
def _chunks(request, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", request.param)
    monkeypatch.setattr(joining, "_BATCH_BYTES", 2 * request.param)
