"""Generates text in onnxruntime, on moonfuse's execution provider, and prints the tokens a second.

pip install onnxruntime "tokenizers<1"
python generate.py smollm "The Moon is" --compare
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

import moonfuse


def generate(
    session: onnxruntime.InferenceSession, prompt: list[int], count: int, stop: int | None
) -> Iterator[int]:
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
        yield tokens[-1]
        if tokens[-1] == stop:
            break


def timed(
    label: str, model: Path, provider: Any, prompt: list[int], count: int, stop: int | None
) -> list[int]:
    """Loads the model and generates. The time to the first token includes the load."""
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(model, providers=[provider])
    tokens, times = [], []
    for token in generate(session, prompt, count, stop):
        tokens.append(token)
        times.append(time.perf_counter() - start)
    report = f"{label}: first token after {times[0]:.2f} s"
    if len(times) > 1:
        report += f", then {(len(times) - 1) / (times[-1] - times[0]):.1f} tokens a second"
    print(report, file=sys.stderr)
    return prompt + tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="as export.py leaves it")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=48, help="the most to generate")
    parser.add_argument("--rules", type=Path, action="append", default=[], help="a rule file; may repeat")
    parser.add_argument("--compare", action="store_true", help="fail unless both give the same text")
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")
    folder = arguments.folder

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    stop = tokenizer.token_to_id(json.loads((folder / "tokenizer_config.json").read_bytes())["eos_token"])
    request = tokenizer.encode(arguments.prompt).ids, arguments.tokens, stop
    tokens = timed("moonfuse", folder / "model.onnx", moonfuse.provider(rules=arguments.rules), *request)
    expected = timed("onnxruntime alone", folder / "model.onnx", "CPUExecutionProvider", *request)
    print(tokenizer.decode(tokens))
    if arguments.compare and tokens != expected:
        sys.exit(f"onnxruntime alone gives other text:\n{tokenizer.decode(expected)}")


if __name__ == "__main__":
    main()
