"""The inputs on which text encoders and decoders are timed."""

import numpy as np
import onnxruntime as ort

# name: (batch, new tokens, past tokens)
ENCODER_WORK = {"batch": (8, 128, 0), "long": (1, 512, 0)}
DECODER_WORK = {"prefill": (1, 1024, 0), "early decode": (1, 1, 128), "decode": (1, 1, 2048)}


def make_feed(session: ort.InferenceSession, batch: int, length: int, past: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    lengths = np.linspace(past + length, (past + length) // 2, batch)[:, None]
    known = {
        "input_ids": rng.integers(3, 40, (batch, length)),
        "attention_mask": (np.arange(past + length) < lengths).astype(np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length) % 1024, (batch, 1)),
    }
    return {
        port.name: known[port.name]
        if port.name in known
        else rng.standard_normal((batch, port.shape[1], past, port.shape[3]), np.float32)
        for port in session.get_inputs()
    }


def feeds_for(session: ort.InferenceSession) -> dict[str, dict[str, np.ndarray]]:
    """A feed for each kind of work. There are none for a model that lacks the usual input names."""
    names = [port.name for port in session.get_inputs()]
    if any(name.startswith("past") for name in names):
        works = DECODER_WORK
    elif "attention_mask" in names:
        works = ENCODER_WORK
    else:
        works = {}
    return {work: make_feed(session, *sizes) for work, sizes in works.items()}
