"""Rewrites a language model and generates text in onnxruntime, with attention on moonfuse's plugin.

pip install onnxruntime "tokenizers<1"
python generate.py smollm "The Moon is" --compare
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import tokenizers

import moonfuse


def generate(
    session: onnxruntime.InferenceSession, prompt: list[int], count: int, stop: int | None
) -> list[int]:
    """Takes the likeliest token each time. The first step reads the prompt, and each later one a token."""
    slots = [port for port in session.get_inputs() if port.name.startswith("past_key_values")]
    cache = [np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32) for port in slots]
    tokens, seen = list(prompt), 0
    for _ in range(count):
        feed = {
            "input_ids": np.array([tokens[seen:]]),
            "attention_mask": np.ones((1, len(tokens)), np.int64),
            "position_ids": np.arange(seen, len(tokens))[None],
            **{port.name: past for port, past in zip(slots, cache, strict=True)},
        }
        logits, *cache = session.run(None, feed)
        seen = len(tokens)
        tokens.append(int(logits[0, -1].argmax()))
        if tokens[-1] == stop:
            break
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="as export.py leaves it")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=48, help="the most to generate")
    parser.add_argument("--compare", action="store_true", help="fail unless the original gives the same text")
    arguments = parser.parse_args()
    folder = arguments.folder

    fused, report = moonfuse.rewrite(folder / "model.onnx", "moonfuse", output=folder / "fused.onnx")
    print("{before} nodes became {after}".format(**report["nodes"]), file=sys.stderr)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(moonfuse.ort_library())

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    stop = tokenizer.token_to_id(json.loads((folder / "tokenizer_config.json").read_bytes())["eos_token"])
    request = tokenizer.encode(arguments.prompt).ids, arguments.tokens, stop
    tokens = generate(onnxruntime.InferenceSession(fused, options), *request)
    print(tokenizer.decode(tokens))

    if arguments.compare:
        expected = generate(onnxruntime.InferenceSession(folder / "model.onnx"), *request)
        if tokens != expected:
            sys.exit(f"The original model gives other text:\n{tokenizer.decode(expected)}")
        print("The original model gives the same text.", file=sys.stderr)


if __name__ == "__main__":
    main()
