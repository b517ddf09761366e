"""Runs the code in the manual. As a script, it rewrites the printed output and the figures.

A `python` block is run, and a `text` block straight after it is what it prints. In a `console`
block, each `$ suffstat ...` line is run, and the lines under it are what it prints.
"""

import contextlib
import io
import re
import shlex
import shutil
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.S | re.M)


def printed(function, *arguments):
    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(out):
        result = function(*arguments)
    return result, "".join(line.rstrip() + "\n" for line in out.getvalue().splitlines())


def session(block):
    from suffstat.cli import main

    for line in block.splitlines():
        if line.startswith("$ suffstat "):
            status, output = printed(main, shlex.split(line)[2:])
            assert status == 0, output
            yield f"{line}\n{output}"


def rerun(page, folder):
    """The page with fresh output. Its files, figures too, are written in `folder`."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    shutil.copytree(ROOT / "examples", Path(folder) / "examples")
    names = {}

    def replace(match):
        kind, code, _ = match.groups()
        if kind == "console":
            return f"```console\n{''.join(session(code))}```\n"
        _, output = printed(exec, compile(code, str(page), "exec"), names)
        plt.close("all")
        return f"```python\n{code}```\n" + (f"\n```text\n{output}```\n" if output else "")

    with contextlib.chdir(folder):
        return BLOCK.sub(replace, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        with tempfile.TemporaryDirectory() as folder:
            page.write_text(rerun(page, folder), encoding="utf-8")
            for figure in Path(folder).glob("*.png"):
                shutil.copy(figure, ROOT / "docs" / "figures")
