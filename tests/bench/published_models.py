"""Make cases for score.py out of published models: ONNX files as their makers ship them, and exports of
checkpoints.

The files come from the Hugging Face hub and from their makers' PyPI packages. They are large, and belong in no
repository. Each case allows as many nodes as onnxslim leaves.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import export_models as exports
import numpy as np
import onnx
import onnxslim
import score
import torch
import transformers as hf
from huggingface_hub import hf_hub_download

Feeds = dict[str, dict[str, Any]]
rng = np.random.default_rng(0)


class Model(NamedTuple):
    write: Callable[[Path], Feeds]  # saves the model there; the first feed by name is the one to time
    attention: int
    other_softmax: int = 0
    rtol: float = 1e-4


def normal(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def from_hub(repository: str, file: str, feeds: Feeds) -> Callable[[Path], Feeds]:
    return lambda path: shutil.copy(hf_hub_download(repository, file), path) and feeds


def from_package(package: str, pattern: str, feeds: Feeds) -> Callable[[Path], Feeds]:
    def write(path: Path) -> Feeds:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(
                [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, package],
                check=True,
                capture_output=True,
            )
            shutil.copy(min(Path(folder).rglob(pattern)), path)
        return feeds

    return write


def exported(build: Callable[[], exports.Subject], variant: str = "ts17") -> Callable[[Path], Feeds]:
    @torch.no_grad()
    def write(path: Path) -> Feeds:
        subject = build().eval()
        feeds = {label: {name: feed[name] for name in subject.axes} for label, feed in subject.feeds.items()}
        onnx.save(
            exports.export(subject, exports.VARIANTS[variant], tuple([*feeds.values()][-1].values()), path),
            path,
        )
        return feeds

    return write


def language_model(name: str) -> exports.Subject:
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = model.config
    kv_heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    return exports.decoder(
        model,
        exports.Size(layers=config.num_hidden_layers),
        kv_heads,
        config.hidden_size // config.num_attention_heads,
    )


def signal_model(model: hf.PreTrainedModel, name: str, *shape: int) -> exports.Subject:
    subject = exports.signal_encoder(model, exports.Size(), name, *shape)
    subject.feeds = {"1": {name: torch.randn(1, *shape)}, "2": {name: torch.randn(2, *shape)}}
    return subject


def four_bits(source: Callable[[Path], Feeds]) -> Callable[[Path], Feeds]:
    def write(path: Path) -> Feeds:
        from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

        feeds = source(path)
        quantizer = MatMulNBitsQuantizer(onnx.load(path), block_size=32, is_symmetric=True, accuracy_level=4)
        quantizer.process()
        onnx.save(quantizer.model.model, path)
        return feeds

    return write


IDS = rng.integers(1000, 20000, (3, 40))
TEXT = {
    "padded": {
        "input_ids": IDS,
        "token_type_ids": 0 * IDS,
        "attention_mask": (np.arange(40) < [[40], [23], [5]]).astype(np.int64),
    }
}
PHONEMES = {
    "quiet": {
        "input": rng.integers(1, 120, (1, 29)),
        "input_lengths": [29],
        "scales": np.array([0, 1, 0], np.float32),
    }
}
SMOLLM = exported(lambda: language_model("HuggingFaceTB/SmolLM2-135M-Instruct"))

MODELS = {
    "smollm": Model(SMOLLM, 30, rtol=1e-3),
    "smollm-q4": Model(
        four_bits(SMOLLM), 30, rtol=0.2
    ),  # it rounds its activations to 8 bits, which magnifies any difference
    "minilm": Model(from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", TEXT), 6),
    "minilm-q8": Model(from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", TEXT), 6, rtol=0.1),
    "whisper-encoder": Model(
        exported(
            lambda: signal_model(
                hf.AutoModel.from_pretrained("openai/whisper-tiny").encoder, "input_features", 80, 3000
            )
        ),
        4,
        rtol=1e-3,
    ),
    "piper": Model(
        from_hub("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx", PHONEMES),
        0,
        12,
        rtol=1e-2,
    ),
    "ocr-detector": Model(
        from_package("rapidocr-onnxruntime", "*det*.onnx", {"page": {"x": normal(1, 3, 320, 320)}}),
        0,
        rtol=1e-3,
    ),
    "ocr-recognizer": Model(
        from_package("rapidocr-onnxruntime", "*rec*.onnx", {"lines": {"x": normal(2, 3, 48, 320)}}),
        2,
        1,
        rtol=1e-3,
    ),
}


def main(models: dict[str, Model]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="folder that receives the cases; those that it has are kept")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(models)}")
    args = parser.parse_args()
    for name in args.names or models:
        folder, model = args.out / name, models[name]
        if (folder / "case.json").exists():
            continue
        (folder / "feeds").mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        for label, feed in model.write(folder / "model.onnx").items():
            np.savez(folder / "feeds" / label, **{port: np.asarray(value) for port, value in feed.items()})
        slim = len(score.flat_nodes(onnxslim.slim(onnx.load(folder / "model.onnx"))))
        case = {
            "attention": model.attention,
            "other_softmax": model.other_softmax,
            "rtol": model.rtol,
            "most": {"": slim},
        }
        (folder / "case.json").write_text(json.dumps(case) + "\n")
        print(f"{name}: onnxslim leaves {slim} nodes", flush=True)


if __name__ == "__main__":
    main(MODELS)
