"""The examples of docs/attention.md print what their comments say, and the example rules' commands run."""

import json
import re
import shlex
import subprocess

import pytest

import moonfuse as package


def example(root, language):
    return re.findall(rf"```{language}\n(.*?)```", (root / "docs/attention.md").read_text(), re.DOTALL)[-1]


def test_c_example(root, build, tmp_path):
    source, program = example(root, "c"), tmp_path / "example"
    command = ["cc", "-Wall", "-Werror", "-xc", "-", f"-I{root}/src", f"-L{build}", f"-Wl,-rpath,{build}"]
    subprocess.run([*command, "-lmoonfuse", "-o", program], input=source, text=True, check=True)
    printed = subprocess.check_output([program], text=True)
    assert f"/* {printed.strip()} */" in source


def test_lua_example(root, moonfuse, tmp_path):
    (tmp_path / "example.lua").write_text(example(root, "lua"))
    assert f"--> {moonfuse('lua', tmp_path / 'example.lua').stdout.strip()}\n" in example(root, "lua")


def test_python_example(root, capsys):
    exec(example(root, "python"), {"moonfuse": package})
    assert f"# {capsys.readouterr().out}" in example(root, "python")


@pytest.mark.parametrize("rule", ["attention_sinks", "forgetting_attention", "latent_attention"])
def test_an_example_rule_applies_by_its_own_command(root, moonfuse, tmp_path, rule):
    text = (root / f"examples/rules/{rule}.lua").read_text().replace("\\\n--", "")
    rewrite, bench = re.findall(
        r"^--   moonfuse (.*)", text.replace("fused.onnx", f"{tmp_path}/f.onnx"), re.MULTILINE
    )
    report = json.loads(moonfuse(*shlex.split(rewrite), "--strict", "--json", cwd=root).stdout)
    assert report["rules"][rule]["applied"] == 1
    assert "times as fast" in moonfuse(*shlex.split(bench), cwd=root).stdout
    moonfuse("verify", *shlex.split(bench)[1:], cwd=root)
