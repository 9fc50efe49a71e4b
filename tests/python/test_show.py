"""`moonfuse show` in each format. The page is used in a real browser, by the script show_page.js."""

import html
import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

ODD = '</script><img src=x onerror=alert(1)> "\\N" &amp; größe'
RULES = """function op.Silu(x) return x * Sigmoid(x) end
function rule.my_silu(x) return x * Sigmoid(x), fused.Silu(x) end"""


def layers(count, odd_one=None):
    body = "".join(
        f"m{i} = MatMul(h{i}, w)  s{i} = {'Tanh' if i == odd_one else 'Sigmoid'}(m{i})  g{i} = Mul(m{i}, s{i})\n"
        f"h{i + 1} = Add(h{i}, g{i})\n"
        for i in range(count)
    )
    name = json.dumps(ODD, ensure_ascii=False)
    return f"g (float[n, 4] {name}, float[4, 4] w) => (y) {{ h0 = Abs({name})\n{body} y = Neg(h{count}) }}"


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.onnxtxt"
    path.write_text(layers(20))
    return path


@pytest.fixture
def fused(moonfuse, model, tmp_path):
    (tmp_path / "r.lua").write_text(RULES)
    moonfuse("rewrite", model, "-o", tmp_path / "fused.onnx", "--no-builtin", "--rules", tmp_path / "r.lua")
    return tmp_path / "fused.onnx"


def test_layers_fold(moonfuse, model):
    said = moonfuse("show", model).stdout
    assert "20 layers like this one, of 4 nodes each:\n    m0 = MatMul (h0, w)  # float32[n, 4]" in said
    assert said.count("MatMul") == 1
    assert "y = Neg (h20)" in said
    assert moonfuse("show", model, "--no-fold").stdout.count("MatMul") == 20


@pytest.mark.parametrize("text", [layers(20, odd_one=9), layers(20).replace("Mul(m9, s9)", "Mul(h9, s9)")])
def test_a_layer_that_differs_is_not_folded_away(moonfuse, model, text):
    model.write_text(text)
    assert re.search(r"s9 = Tanh|g9 = Mul \(h9", moonfuse("show", model).stdout)


def test_around(moonfuse, model, fused):
    said = moonfuse("show", model, "--around", "s7", "--radius", "1").stdout
    assert re.findall(r"(\w+) = ", said) == ["s7", "g7"]
    before, after = moonfuse("show", model, fused, "--around", "s7", "--radius", "2").stdout.split("\n\n")
    assert re.findall(r"(\w+) = .*\[rule my_silu\]", before) == ["s7", "g7"]
    assert re.findall(r"(\w+) = .*\[rule my_silu\]", after) == ["g7"]


def test_names_stay_text_in_dot_and_svg(moonfuse, model, fused, tmp_path):
    moonfuse("show", model, fused, "-o", tmp_path / "a b; c.svg")
    moonfuse("show", model, fused, "-o", tmp_path / "a.dot")
    drawn = subprocess.run(["dot", "-Tsvg", tmp_path / "a.dot"], capture_output=True, check=True).stdout
    assert drawn == (tmp_path / "a b; c.svg").read_bytes()
    texts = [text.text for text in ElementTree.fromstring(drawn).iterfind(".//{*}text")]
    assert texts.count("rule my_silu") == 3
    assert "20 layers like this one" in texts
    # Graphviz's SVG leaves an entity in a label as it is.
    assert html.unescape(ODD) in [html.unescape(text) for text in texts]


def test_refusals_leave_the_file(moonfuse, model, tmp_path):
    out = tmp_path / "a.svg"
    out.write_text("old")
    assert "Graphviz" in moonfuse("show", model, "-o", out, status=2, env={"PATH": str(tmp_path)}).stderr
    assert 'no value "nothing"' in moonfuse("show", model, "-o", out, "--around", "nothing", status=2).stderr
    assert out.read_text() == "old"
    assert ".html" in moonfuse("show", model, "-o", tmp_path / "a.png", status=2).stderr


def test_the_page_in_a_browser(moonfuse, model, fused, tmp_path):
    page = tmp_path / "page.html"
    moonfuse("show", model, fused, "-o", page)
    assert not re.search(r"""(src|href)=["'](?!data:)|url\(""", page.read_text())
    script = Path(__file__).with_name("show_page.js").read_text()
    page.write_text(page.read_text().replace("</body>", f"<script>{script}</script></body>"))
    # Chromium's own sandbox does not start as root, and the page has no use for a network.
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --window-size=1400,900 --dump-dom"
    command = [
        "chromium",
        *flags.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path}/data",
    ]
    done = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, check=True, timeout=120)
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', done.stdout)[1]))
    assert seen == {
        "boxes": [9, 8],
        "folds": ["× 20 layers", "× 20 layers"],
        "legend": ["my_silu"],
        "overlaps": 0,
        "images": 0,
        "input": ODD,
        "clicked": "Sigmoid",
        "kin": ["Sigmoid", "Mul", "fused.Silu"],
        "found": "1 of 1",
        "layer": "In layer 14 of 20 that are alike",
        "panned": [30, 40],
        "zoomed": True,
        "unfolded": [85, 65],
    }
