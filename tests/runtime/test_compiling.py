import subprocess
import sys

from numba.core.caching import IndexDataCacheFile

from suffstat.runtime.compiling import kernel

MODULE = """
from typing import NamedTuple
from suffstat.runtime.compiling import kernel

class {name}(NamedTuple):
    x: float

@kernel
def doubled(pair):
    return 2 * pair.x

def main():
    print(doubled({name}(1.5)))
"""


def test_a_cache_that_names_a_renamed_type_is_made_anew(tmp_path):
    for name in ("Before", "Afterwards"):
        (tmp_path / "example.py").write_text(MODULE.format(name=name))
        line = [sys.executable, "-c", "import example; example.main()"]
        assert subprocess.check_output(line, cwd=tmp_path, text=True) == "3.0\n"


def test_a_kernel_runs_when_its_cache_is_on_a_full_disk(monkeypatch):
    attempts = []

    def full(*_):
        attempts.append(True)
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert (kernel(lambda x: x + 1)(2), attempts) == (3, [True])
