"""`--assume no-padding` and `right-padding`: the mask goes, and past and present can be one buffer."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from moonfuse import provider

CAPACITY = 24


@pytest.fixture
def rewrite(moonfuse, tmp_path):
    def run(model, assumption):
        result = tmp_path / "out.onnx"
        moonfuse("rewrite", model, "-o", result, "--strict", "--target", "cpu", "--assume", assumption)
        return onnx.load(result).graph.node, ort.InferenceSession(result)

    return run


def without_position_ids(source, result):
    """Counts positions from the length of the cache, as an export does that is given none."""
    model = onnx.load(source)
    model.graph.input.remove(next(port for port in model.graph.input if port.name == "position_ids"))
    counting = onnx.parser.parse_graph("""g () => () {
        t_first = Shape <start = 2, end = 3> ("past_key_values.0.key")  t_sizes = Shape(input_ids)
        t_count = Shape <start = 1> (input_ids)  t_last = Add(t_first, t_count)
        t_from = Squeeze(t_first)  t_to = Squeeze(t_last)  t_step = Constant <value_int = 1> ()
        t_row = Range(t_from, t_to, t_step)  position_ids = Expand(t_row, t_sizes)
    }""")
    for node in reversed(counting.node):
        model.graph.node.insert(0, node)
    onnx.save(model, result)
    return result


def feed_of(session, tokens, mask, positions):
    feed = {"input_ids": tokens, "attention_mask": mask, "position_ids": positions}
    return {port.name: feed[port.name] for port in session.get_inputs() if port.name in feed}


def caches(session, batch, length):
    ports = [port for port in session.get_inputs() if port.name.startswith("past")]
    return {port.name: np.zeros((batch, port.shape[1], length, port.shape[3]), np.float32) for port in ports}


def logits_alone(session, tokens):
    """Of one whole sequence, with no padding and no past."""
    feed = feed_of(session, tokens[None], np.ones_like(tokens[None]), np.arange(len(tokens))[None])
    return session.run(["logits"], feed | caches(session, 1, 0))[0][0]


def step(session, buffers, feed):
    binding = session.io_binding()
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)
    binding.bind_output("logits")
    for name, buffer in buffers.items():
        binding.bind_ortvalue_input(name, buffer)
        binding.bind_ortvalue_output(name.replace("past_key_values", "present"), buffer)
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0].numpy()


@pytest.mark.parametrize("name", ["llama-dynamo18", "gemma3-dynamo23"])
@pytest.mark.parametrize(("assumption", "prompts"), [("right-padding", [9, 4, 6]), ("no-padding", [7, 7])])
@pytest.mark.parametrize("on_provider", [False, True])
def test_a_decoder_generates_in_one_buffer(rewrite, root, tmp_path, name, assumption, prompts, on_provider):
    model = root / "tests/cases/exports" / name / "model.onnx"
    if assumption == "no-padding":
        model = without_position_ids(model, tmp_path / "in.onnx")
    nodes, session = rewrite(model, assumption)
    if on_provider:
        session = ort.InferenceSession(tmp_path / "out.onnx", providers=[provider()], enable_fallback=False)
    attention = [node for node in nodes if "Attention" in node.op_type]
    assert {(node.op_type, len(node.input)) for node in attention} == {("GroupQueryAttention", 7)}

    lengths, rows = np.array(prompts), np.arange(len(prompts))
    text = np.random.default_rng(0).integers(3, 40, (len(prompts), CAPACITY))
    wanted = np.array([logits_alone(ort.InferenceSession(model), tokens) for tokens in text])
    buffers = {
        n: ort.OrtValue.ortvalue_from_numpy(x) for n, x in caches(session, len(rows), CAPACITY).items()
    }
    positions = np.tile(np.arange(max(prompts)), (len(rows), 1))
    is_real = positions < lengths[:, None]
    prompt = feed_of(session, text[:, : max(prompts)] * is_real, is_real.astype(np.int64), positions)
    found = step(session, buffers, prompt)
    np.testing.assert_allclose(found[is_real], wanted[:, : max(prompts)][is_real], atol=1e-4)
    for _ in range(8):
        mask = (np.arange(lengths.max() + 1) <= lengths[:, None]).astype(np.int64)
        found = step(session, buffers, feed_of(session, text[rows, lengths, None], mask, lengths[:, None]))
        np.testing.assert_allclose(found[:, 0], wanted[rows, lengths], atol=1e-4)
        lengths = lengths + 1


def test_an_encoder_keeps_its_mask_unless_there_is_no_padding(rewrite, root):
    case = root / "tests/cases/exports/bert-ts17"
    for assumption, feed, has_mask in [("right-padding", "padded", True), ("no-padding", "plain", False)]:
        nodes, session = rewrite(case / "model.onnx", assumption)
        assert any("attention_mask" in node.input and node.op_type != "Shape" for node in nodes) == has_mask
        inputs = dict(np.load(case / "feeds" / f"{feed}.npz"))
        wanted = ort.InferenceSession(case / "model.onnx").run(None, inputs)
        np.testing.assert_allclose(session.run(None, inputs)[0], wanted[0], atol=1e-4)
