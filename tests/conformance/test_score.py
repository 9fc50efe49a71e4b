"""Rewrites whole cases for each target, with onnxruntime as the judge: see score.py."""

import shlex
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest

HERE = Path(__file__).parent


@pytest.fixture(params=["own", "shared"])
def folder(request):
    return HERE.parent / "cases" if request.param == "own" else request.getfixturevalue("cases")


@pytest.fixture
def score(build):
    def run(cases, flags, *options):
        assert any(cases.glob("*/case.json")), f"{cases} holds no case"
        command = f"{shlex.quote(str(build / 'moonfuse'))} rewrite {{in}} -o {{out}} {flags}"
        rewriter = ["--command", command] if flags else ["--tool", "identity"]
        arguments = [sys.executable, HERE / "score.py", cases, *rewriter, *options]
        done = subprocess.run(arguments, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.mark.parametrize("kind", ["exports", "traps", "reports", "gpu"])
@pytest.mark.parametrize("target", ["ort", "cpu", "cuda"])
def test_a_target_of_onnxruntime_is_correct_and_fused(score, folder, target, kind):
    score(folder / kind, f"--strict --target {target}", "--require", "1")


@pytest.mark.parametrize("kind", ["exports", "traps", "gpu"])
def test_target_onnx_is_correct_and_fused_in_standard_ops(score, folder, kind):
    # onnxruntime 1.26's Attention caps after the mask, so a capped, causal block has no exact form.
    cases = list((folder / kind).glob("*/case.json"))
    capped = sum(kind == "gpu" and "capped" in case.parent.name for case in cases)
    score(
        folder / kind,
        "--strict --target onnx",
        "--standard-only",
        "--require",
        f"{1 - capped / len(cases) - 1e-9}",
    )


def test_target_onnx_is_correct_on_reports(score, folder):
    score(folder / "reports", "--strict --target onnx")


@pytest.mark.parametrize(("kind", "share_fused"), [("exports", "1"), ("traps", "0")])
def test_target_moonfuse_is_correct_on_the_plugin(score, folder, plugin, kind, share_fused):
    models = sorted((folder / kind).glob("*/model.onnx"))
    if onnxruntime.__version__.startswith("1.26."):  # its Attention is no oracle: see docs/targets.md
        models = [m for m in models if all(node.op_type != "Attention" for node in onnx.load(m).graph.node)]
    only = ["--only", *(model.parent.name for model in models)]
    score(folder / kind, "--strict --target moonfuse", "--plugin", plugin, "--require", share_fused, *only)


@pytest.mark.parametrize("kind", ["exports", "traps", "reports", "gpu"])
def test_the_provider_is_correct_and_fused_on_the_models_as_they_are(score, folder, provider, kind):
    score(folder / kind, None, "--provider", provider, "--require", "1")


def test_users_rules_give_the_stated_reports(score, folder):
    score(folder / "rules", "--no-builtin --rules {case}/rule.lua --json")
