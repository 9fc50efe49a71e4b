"""Exports a published language model to ONNX, with its key and value cache as inputs and outputs.

pip install torch transformers onnxscript
python export.py HuggingFaceTB/SmolLM2-135M-Instruct smollm
"""

import argparse
from pathlib import Path

import torch
import transformers


class Step(torch.nn.Module):
    """One forward pass, with the cache as a flat list of tensors: each layer's keys, then its values."""

    def __init__(self, model: transformers.PreTrainedModel) -> None:
        super().__init__()
        self.model = model

    def forward(
        self, tokens: torch.Tensor, mask: torch.Tensor, positions: torch.Tensor, past: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        cache = transformers.DynamicCache()
        for keys, values in zip(past[::2], past[1::2], strict=True):
            layer = transformers.DynamicLayer()
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
            cache.layers.append(layer)
        logits = self.model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


def export(name: str, folder: Path) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)

    # The model's own first step gives a cache of the right sizes to trace with.
    batch, past_length, length = 2, 5, 3
    with torch.no_grad():
        layers = model(torch.ones(batch, past_length, dtype=torch.int64)).past_key_values.layers
    past = [part.contiguous() for layer in layers for part in (layer.keys, layer.values)]
    tokens = torch.ones(batch, length, dtype=torch.int64)
    mask = torch.ones(batch, past_length + length, dtype=torch.int64)
    positions = torch.arange(past_length, past_length + length).repeat(batch, 1)

    slots = [f"{index}.{part}" for index in range(len(layers)) for part in ("key", "value")]
    new = {0: "batch", 1: "seq"}
    torch.onnx.export(
        Step(model).eval(),
        (tokens, mask, positions, past),
        folder / "model.onnx",
        input_names=["input_ids", "attention_mask", "position_ids", *(f"past_key_values.{s}" for s in slots)],
        output_names=["logits", *(f"present.{s}" for s in slots)],
        dynamic_shapes=(new, {0: "batch", 1: "total"}, new, [{0: "batch", 2: "past"} for _ in slots]),
        opset_version=18,
        dynamo=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", help="a model on the Hugging Face hub, or its folder")
    parser.add_argument("folder", type=Path, help="receives model.onnx and tokenizer.json")
    arguments = parser.parse_args()
    export(arguments.name, arguments.folder)
