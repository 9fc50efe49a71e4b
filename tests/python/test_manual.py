"""The examples of the README, the manual's pages and the notebook run as they are written."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from test_tutorial import blocks_of

DECODER = "tests/cases/exports/llama-dynamo18"


@pytest.fixture
def run(root, build, tmp_path, provider):
    """Runs a program in a folder that has the files that the pages speak of."""
    shutil.copy(root / DECODER / "model.onnx", tmp_path)
    np.savez(tmp_path / "inputs.npz", **np.load(root / DECODER / "feeds/prefill.npz"))
    (tmp_path / "examples").symlink_to(root / "examples")
    (tmp_path / "build").symlink_to(build)
    path = os.pathsep.join([str(build), os.path.dirname(sys.executable), os.environ["PATH"]])
    variables = {**os.environ, "PATH": path, "PYTHONPATH": str(build / "python")}

    def in_folder(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    in_folder("moonfuse", "rewrite", "model.onnx", "-o", "fused.onnx")
    return in_folder


@pytest.mark.parametrize("page", ["README", "docs/command", "docs/running", "docs/targets", "docs/shapes"])
def test_commands(root, run, tmp_path, page):
    blocks = blocks_of(root / f"{page}.md")
    for kind, text in blocks:
        if kind == "lua" and (name := re.match(r"-- (\S+\.lua)\n", text)):
            (tmp_path / name[1]).write_text(text)
    scripts = [text for kind, text in blocks if kind == "sh" and not re.match("make|moonfuse watch", text)]
    assert scripts
    for script in scripts:
        run("sh", "-ec", script)


def test_the_readmes_rule_and_provider(root, run, tmp_path):
    blocks = dict(blocks_of(root / "README.md"))
    (tmp_path / "gqa.lua").write_text(blocks["lua"])
    assert "(gqa.lua:1) matches 2 times" in run(
        "moonfuse", "explain", "model.onnx", "--rules=gqa.lua", "--rule=gqa"
    )
    assert "MoonfuseExecutionProvider" in run("python", "-c", blocks["python"])


def test_the_python_page(root, run):
    script = "".join(text for kind, text in blocks_of(root / "docs/python.md") if kind == "python")
    assert "Attention blocks fused: 2 of 2" in run("python", "-W", "error", "-c", script)


def test_the_notebook(root, run):
    python = os.environ.get("PEERS_PYTHON") or "python"
    assert "times as fast" in run(
        python, root / "tests/python/run_notebook.py", root / "examples/notebook.ipynb"
    )


def test_links_lead_somewhere(root):
    def anchors(page):
        text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
        return {
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"#+ (.*)", text)
        }

    broken = []
    for page in [*root.glob("*.md"), *root.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
