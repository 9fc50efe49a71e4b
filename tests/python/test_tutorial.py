"""The tutorial, the example rules and the editors' definitions, as a newcomer meets them."""

import json
import os
import re
import shlex
import subprocess

import pytest
from watching import read_until, watching


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.usefixtures("provider")
def test_the_tutorial_goes_as_written(root, build, tmp_path):
    (tmp_path / "examples").symlink_to(root / "examples")
    shell = {"cwd": tmp_path, "env": {**os.environ, "PATH": f"{build}{os.pathsep}{os.environ['PATH']}"}}
    said = ""
    for kind, text in blocks_of(root / "docs/tutorial.md"):
        if kind == "lua":
            (tmp_path / re.match(r"-- (\S+)\n", text)[1]).write_text(text)
        elif kind == "text":
            assert all(line in said.splitlines() for line in text.splitlines()), said
        elif kind == "timing":  # the figures vary with the machine
            assert re.search(r"is [\d.]+ times as fast", said), said
        elif text.startswith("moonfuse watch"):
            with watching(shlex.split(text), **shell) as output:
                said = read_until(output, "Watching")
        else:
            said = subprocess.run(
                ["sh", "-ec", text], stdout=subprocess.PIPE, text=True, check=True, **shell
            ).stdout
    assert (tmp_path / "capped.html").exists()


def test_the_references_rules_load_and_pass_their_examples(moonfuse, root, tmp_path):
    blocks = [text for kind, text in blocks_of(root / "docs/rules.md") if kind == "lua"]
    for number, text in enumerate(blocks):
        (tmp_path / f"{number}.lua").write_text(text)
    assert json.loads(moonfuse("test", tmp_path, "--json").stdout)["passed"] >= 1


def test_the_reference_has_every_word_of_the_language(root):
    words = re.findall(
        r"^(?:function )?([\w.]+)(?:\(| =)", (root / "lua/types/rules.lua").read_text(), re.MULTILINE
    )
    code = " ".join(re.findall(r"`[^`\n]+`", (root / "docs/rules.md").read_text()))
    assert len(words) > 30
    assert [word for word in words if word != "rule" and not re.search(rf"\b{word}\b", code)] == []


def test_each_example_rule_passes_its_examples(moonfuse, root):
    result = json.loads(moonfuse("test", root / "examples/rules", "--json").stdout)
    assert result["untested"] == []
    files = {os.path.basename(example["file"]) for example in result["examples"]}
    listed = re.findall(r"^\| `(\w+\.lua)`", (root / "docs/tutorial.md").read_text(), re.MULTILINE)
    assert files >= {name for name in listed if "function " in (root / "examples/rules" / name).read_text()}


@pytest.mark.parametrize(
    ("rule", "model", "flags"),
    [
        ("gqa_from_nothing", "examples/demo.onnxtxt", ["--no-builtin", "--target", "moonfuse"]),
        ("merge_projections", "tests/cases/exports/llama-dynamo18/model.onnx", []),
    ],
)
def test_example_rules_on_whole_models(moonfuse, root, tmp_path, rule, model, flags):
    out, rules = tmp_path / "out.onnx", root / f"examples/rules/{rule}.lua"
    done = moonfuse("rewrite", root / model, "-o", out, "--rules", rules, "--strict", "--json", *flags)
    assert json.loads(done.stdout)["rules"][rule]["applied"]
    moonfuse("verify", root / model, out)


def test_the_definitions_name_the_languages_words_and_its_ops(moonfuse, root, build, tmp_path):
    words, ops = (build / "types/rules.lua").read_text(), (build / "types/ops.lua").read_text()
    defined = set(re.findall(r"^(?:function )?(\w+)(?:\(| =)", words, re.MULTILINE))
    language = (root / "lua/moonfuse/language/words.lua").read_text()
    assert set(re.findall(r"^function words\.(\w+)", language, re.MULTILINE)) <= defined
    names = re.findall(r"^function ([\w.]+)\(", ops, re.MULTILINE)
    assert {"Softmax", "ms.GroupQueryAttention", "fused.SDPA", "fused.RMSNorm"} <= set(names)
    assert re.search(r"@class moonfuse.attrs.Softmax\n---@field axis\? .* By default -1", ops)
    # Reading a name that the language lacks is an error.
    rules = tmp_path / "names.lua"
    rules.write_text("".join(f"assert({name})\n" for name in [*defined, *names]))
    moonfuse("test", rules)
    subprocess.run(["lua5.4", "-e", "dofile 'rules.lua'; dofile 'ops.lua'"], cwd=build / "types", check=True)
