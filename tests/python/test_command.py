"""The command's frame, which all subcommands share, and `moonfuse rewrite`."""

import json
import os
import pty
import re
import resource
import subprocess

import numpy as np
import onnx
import pytest

NORM = "examples/embed/own_op.onnxtxt"
RULES = "function rule.pow(x) return x * x, x ^ 2 end\nfunction rule.wrong(x) return Sqrt(x), Abs(x) end\n"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "résultat 1.onnx"


@pytest.fixture
def rewrite(moonfuse, root, tmp_path, out):
    """Rewrites a small model with one right rule and one wrong one."""
    rules = tmp_path / "my rules.lua"
    rules.write_text(RULES)

    def run(*flags, model=root / NORM, **options):
        return moonfuse("rewrite", model, "-o", out, "--no-builtin", "--rules", rules, *flags, **options)

    return run


def on_terminal(command, **variables):
    """What a command writes to a terminal."""
    ours, its = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **variables}
    with subprocess.Popen(command, stdout=its, stderr=its, env=environment), open(ours, "rb", 0) as screen:
        os.close(its)
        shown = b""
        try:
            while chunk := screen.read(4096):
                shown += chunk
        except OSError:  # how Linux says that the other side has closed
            pass
    return shown.decode()


def command_names(moonfuse):
    return re.findall(r"^  (\w+)  +", moonfuse("--help").stdout, re.MULTILINE)


def test_each_command_has_help_with_an_example(moonfuse):
    assert "rewrite" in command_names(moonfuse)
    for name in command_names(moonfuse):
        text = moonfuse(name, "--help").stdout
        assert text.startswith(f"Usage: moonfuse {name} ")
        assert f"Example:\n  moonfuse {name}" in text
        assert moonfuse("help", name).stdout == text


def test_version(moonfuse):
    assert re.fullmatch(r"moonfuse \d+\.\d+\.\d+\n", moonfuse("--version").stdout)


def test_no_arguments_is_bad_usage(moonfuse):
    assert "Usage:" in moonfuse(status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rewrit", 'there is no command "rewrit"; did you mean "rewrite"?'),
        ("--verison", 'did you mean "--version"?'),
        ("frobnicate", '"moonfuse --help" lists them'),
        ("rewrite a -o b --no-biultin", 'no flag --no-biultin; did you mean "--no-builtin"?'),
        ("rewrite a -o b --traget=ort", 'did you mean "--target"?'),
        ("rewrite a -o b -x", "rewrite has no flag -x"),
        ("rewrite a -o", "--output needs OUT"),
        ("rewrite a -o b --strict=yes", "--strict takes no value"),
        ("rewrite a -o b -o c", "--output is given twice"),
        ("rewrite -o b", "rewrite needs IN"),
        ("rewrite a", "rewrite needs -o OUT"),
        ("rewrite a b -o c", '"b" is one too many'),
    ],
)
def test_bad_usage_gets_one_message(moonfuse, words, message):
    done = moonfuse(*words.split(), status=2)
    assert message in done.stderr
    assert done.stderr.count("\n") == 1
    assert not done.stdout


def test_json_carries_errors_too(moonfuse):
    done = moonfuse("rewrite", "--bogus", "--json", status=2)
    assert json.loads(done.stdout) == {"error": "rewrite has no flag --bogus"}


def test_summary_says_what_fired_and_what_was_rejected(rewrite, out):
    text = rewrite().stdout
    assert re.search(r"Applied:\n +1  pow  .*my rules.lua:1\n", text)
    assert re.search(r"Rejected: 1 rewrite by wrong.*\n  .*my rules.lua:2: .+", text)
    assert "Nodes: 6 before, 6 after\n" in text
    assert {"Pow", "Sqrt"} <= {node.op_type for node in onnx.load(out).graph.node}


def test_json_report(rewrite):
    report = json.loads(rewrite("--json").stdout)
    assert report["nodes"] == {"before": 6, "after": 6}
    counts = {name: (r["applied"], r["rejected"], r["unchecked"]) for name, r in report["rules"].items()}
    assert counts == {"pow": (1, 0, 0), "wrong": (0, 1, 0)}
    [rejection] = report["rules"]["wrong"]["rejections"]
    assert (rejection["line"], rejection["nodes"]) == (2, ["root"])


def test_strict_fails_on_a_rejection_but_saves_the_sound_model(rewrite, out):
    rewrite("--strict", status=1)
    assert "Abs" not in {node.op_type for node in onnx.load(out).graph.node}


def test_no_check_applies_all(rewrite, out):
    assert "with no checks" in rewrite("--no-check", "--strict").stdout
    assert "Abs" in {node.op_type for node in onnx.load(out).graph.node}


def test_odd_names_stay_text(rewrite, root, tmp_path):
    model = onnx.parser.parse_model((root / NORM).read_text())
    model.graph.node[3].name = "0123456789ab"
    odd = tmp_path / "odd.onnx"
    odd.write_bytes(model.SerializeToString().replace(b"0123456789ab", b'\xff"\xc3\xa9\x1b[2J\xed\xa0\x80\\'))
    report = json.loads(rewrite("--json", model=odd, text=False, errors=None).stdout)
    assert report["rules"]["wrong"]["rejections"][0]["nodes"] == ['\ufffd"é\x1b[2J\ufffd\ufffd\ufffd\\']
    assert "é\\x1b[2J" in rewrite(model=odd).stdout


def test_a_failure_leaves_the_output_as_it_was(rewrite, tmp_path, out):
    out.write_text("precious")
    (tmp_path / "broken.lua").write_text("function rule.x(")
    assert "missing.onnx" in rewrite(model=tmp_path / "missing.onnx", status=2).stderr
    assert "broken.lua:1:" in rewrite("--rules", tmp_path / "broken.lua", status=2).stderr
    assert "gpu" in rewrite("--target", "gpu", status=2).stderr
    full = rewrite(status=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64)))
    assert "File too large" in full.stderr
    assert out.read_text() == "precious"


def test_text_graphs_go_out_and_come_back(moonfuse, root, tmp_path, out):
    text = tmp_path / "fused.onnxtxt"
    first = json.loads(moonfuse("rewrite", root / "examples/demo.onnxtxt", "-o", text, "--json").stdout)
    assert "= Softmax" not in text.read_text()
    assert "MultiHeadAttention" in text.read_text()
    second = json.loads(moonfuse("rewrite", text, "-o", out, "--no-builtin", "--json").stdout)
    assert second["nodes"]["before"] == first["nodes"]["after"]


def test_colour_only_on_a_terminal_and_never_with_no_color(moonfuse, build):
    command = [build / "moonfuse", "rewrite", "--help"]
    assert "\x1b[1m" in on_terminal(command)
    assert "\x1b" not in on_terminal(command, NO_COLOR="1")
    assert "\x1b" not in moonfuse(*command[1:]).stdout


def test_a_progress_bar_on_a_terminal_while_large_weights_are_copied(moonfuse, build, tmp_path, out):
    size = 30_000_000
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 18]> '
        f"g (float[{size}] x) => (float[{size}] y) {{ y = Add (x, w) }}"
    )
    weight = model.graph.initializer.add(name="w", data_type=1, dims=[size], data_location="EXTERNAL")
    weight.external_data.add(key="location", value="weights")
    (tmp_path / "large.onnx").write_bytes(model.SerializeToString())
    np.zeros(size, np.float32).tofile(tmp_path / "weights")
    words = ["rewrite", tmp_path / "large.onnx", "-o", out]
    assert "100% of 120 MB" in on_terminal([build / "moonfuse", *words])
    assert not moonfuse(*words).stderr
