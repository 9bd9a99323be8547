"""The manual's examples work, and its links lead somewhere.

A block fenced as `console` is run: its `$ ` lines are commands, and each other line must appear in their output, with
`…` standing for anything. A page's blocks share a folder, which starts with testdata/ in it.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUN_HERE = [page for page in PAGES if "```console" in page.read_text()]


def squeezed(text):
    return re.sub(r" +", " ", text).strip()


def examples(page):
    """Each command, with the lines that it should print."""
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.S):
        for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
            command, *output = example.splitlines()
            yield command, output


@pytest.mark.parametrize("page", RUN_HERE, ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page, rechunk, tmp_path):
    shutil.copytree(ROOT / "testdata", tmp_path / "testdata")
    found = list(examples(page))
    assert found
    for command, output in found:
        run = subprocess.run(["bash", "-ec", command], cwd=tmp_path, env=rechunk.env, capture_output=True, text=True)
        printed = squeezed(run.stdout + run.stderr)
        assert run.returncode == any(line.startswith("incomplete") for line in output), f"{command}\n{printed}"
        for line in output:
            assert re.search(".*".join(map(re.escape, squeezed(line).split("…"))), printed), f"{line}\n{printed}"


@pytest.mark.parametrize("name", ["python.md", "from-rechunker.md"])
def test_the_examples_in_python_run(name, tmp_path):
    shutil.copytree(ROOT / "testdata", tmp_path / "testdata")
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.S)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True, timeout=120)


def test_the_readmes_first_run_is_exact(rechunk, tmp_path, same):
    shutil.copytree(ROOT / "testdata", tmp_path / "testdata")
    words = re.search(r"^cargo run .*?-- (.*)$", PAGES[0].read_text().replace("\\\n", ""), re.M)[1].split()
    rechunk(*words)
    same(tmp_path / "testdata/weather.zarr", tmp_path / words[words.index("--target") + 1])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text(), flags=re.S))
    assert [link for link in links if not (page.parent / link).exists()] == []
