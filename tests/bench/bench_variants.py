"""Times variants of attention on the provider, beside FlexAttention, PyTorch and onnxruntime.

The peers are PyTorch's compiled FlexAttention, its SDPA, and onnxruntime on the export. They get their block
masks and bias tensors ready-made, outside the clock. moonfuse gets only what the export gets. Contenders take
turns, the least time of each counts, and one that is off by more than 1e-4 of the largest result does not
count.
"""

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import score
import torch
from timing import least_times
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from variants import Extras, Variant


def grid(q: Tensor, k: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Batch, head, query position and key position, shaped to broadcast. The last query sits at the last key."""
    (batch, heads, queries, _), keys = q.shape, k.shape[2]
    b, h = torch.arange(batch)[:, None, None, None], torch.arange(heads)[:, None, None]
    return b, h, torch.arange(keys - queries, keys)[:, None], torch.arange(keys)


class Plain(torch.nn.Module):
    """The variant as a researcher would write it first."""

    def __init__(self, variant: Variant, weights: Extras, fed: list[str]) -> None:
        super().__init__()
        self.variant, self.fed = variant, fed
        for name, weight in weights.items():
            self.register_buffer(name, weight)

    def forward(self, q: Tensor, k: Tensor, v: Tensor, *more: Tensor) -> Tensor:
        variant, extras = self.variant, dict(self.named_buffers()) | dict(zip(self.fed, more, strict=False))
        b, h, i, j = grid(q, k)
        if (group := q.shape[1] // k.shape[1]) > 1:
            k, v = (x[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2) for x in (k, v))
        s = q @ k.transpose(2, 3) * q.shape[3] ** -0.5
        if variant.score:
            s = variant.score(s, b, h, i, j, extras)
        if variant.keep:
            s = s.masked_fill(~variant.keep(b, i, j, extras), -torch.inf)
        if variant.sinks:
            sink = extras["sink"][:, None, None].expand(*s.shape[:3], 1)
            return torch.cat([s, sink], -1).softmax(-1)[..., :-1] @ v
        return (variant.pointwise(s) if variant.pointwise else s.softmax(-1)) @ v


def export(plain: Plain, feed: Extras, path: Path) -> None:
    """With the batch and both lengths left open."""
    batch, queries, keys = map(torch.export.Dim, ("batch", "queries", "keys"))
    shapes = {"q": {0: batch, 2: queries}, "k": {0: batch, 2: keys}, "v": {0: batch, 2: keys}}
    more = [{0: batch, 1: keys}] * len(plain.fed)
    small = {"q": (2, feed["q"].shape[1], 5, feed["q"].shape[3])} | dict.fromkeys(
        "kv", (2, feed["k"].shape[1], 7, feed["k"].shape[3])
    )
    sample = tuple(torch.ones(small.get(name, (2, 7)), dtype=value.dtype) for name, value in feed.items())
    dynamic = shapes | ({"more": tuple(more)} if more else {})
    with contextlib.redirect_stdout(sys.stderr):
        program = torch.onnx.export(
            plain.eval(),
            sample,
            dynamic_shapes=dynamic,
            input_names=list(feed),
            opset_version=18,
            verbose=False,
        )
    program.save(path)


def torch_peers(variant: Variant, feed: Extras, extras: Extras) -> dict[str, Callable[[], Any]]:
    q, k, v = feed["q"], feed["k"], feed["v"]
    past, grouped = k.shape[2] - q.shape[2], q.shape[1] != k.shape[1]
    if variant.pointwise:
        compiled = torch.compile(Plain(variant, {}, list(extras)), dynamic=False)
        return {"torch.compile": lambda: compiled(q, k, v, *extras.values())}
    b, h, i, j = grid(q, k)
    if variant.sinks:  # one more key, whose score is the sink and whose value is zero
        bias = torch.zeros((*q.shape[:3], k.shape[2]))
        if variant.keep:
            bias = bias.masked_fill(~variant.keep(b, i, j, extras), -torch.inf)
        bias = torch.cat([bias, extras["sink"][:, None, None].expand(*q.shape[:3], 1)], -1)
        k1, v1 = (torch.nn.functional.pad(x, (0, 0, 0, 1)) for x in (k, v))
        return {
            "torch SDPA": lambda: torch.nn.functional.scaled_dot_product_attention(
                q, k1, v1, bias, enable_gqa=grouped
            )
        }
    mod = variant.score and (lambda s, b, h, i, j: variant.score(s, b, h, i + past, j, extras))
    blocks = variant.keep and create_block_mask(
        lambda b, h, i, j: variant.keep(b, i + past, j, extras),
        q.shape[0],
        None,
        q.shape[2],
        k.shape[2],
        device="cpu",
    )
    flex = torch.compile(flex_attention, dynamic=False)
    peers = {"FlexAttention": lambda: flex(q, k, v, mod, blocks, enable_gqa=grouped)}
    if variant.additive:
        bias = torch.zeros(1, 1, q.shape[2], k.shape[2])
        if variant.score:
            bias = variant.score(bias, b, h, i, j, extras)
        if variant.keep:
            bias = torch.where(variant.keep(b, i, j, extras), bias, -torch.inf)
        peers["torch SDPA"] = lambda: torch.nn.functional.scaled_dot_product_attention(
            q, k, v, bias, enable_gqa=grouped
        )
    return peers


def make_feed(variant: Variant, batch: int, queries: int, keys: int) -> Extras:
    _, heads, kv_heads, _, _, size = variant.sizes
    k, v = torch.randn(2, batch, kv_heads, keys, size)
    return {"q": torch.randn(batch, heads, queries, size), "k": k, "v": v} | variant.inputs(batch, keys)


def write_case(variant: Variant, folder: Path) -> Plain:
    """A case for score.py."""
    weights, fed = variant.weights(variant.sizes[1]), list(variant.inputs(1, 8))
    plain = Plain(variant, weights, fed)
    (folder / "feeds").mkdir(parents=True, exist_ok=True)
    export(plain, make_feed(variant, 2, 5, 7), folder / "model.onnx")
    for name, sizes in {"prefill": (2, 150, 150), "chunk": (2, 3, 401), "decode": (1, 1, 70)}.items():
        np.savez(folder / "feeds" / name, **{n: x.numpy() for n, x in make_feed(variant, *sizes).items()})
    (folder / "case.json").write_text(json.dumps({"attention": 1}))
    return plain


def prepare_torch(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # conda-forge's PyTorch does not link its compiled kernels to Sleef, and falls back to scalar code without it.
    if (sleef := Path(sys.prefix) / "lib/libsleef.so").exists():
        os.environ["LD_PRELOAD"] = str(sleef)
        ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)


def measure(variant: Variant, args: argparse.Namespace, folder: Path) -> dict[str, float]:
    plain = write_case(variant, folder)
    feed = make_feed(variant, variant.sizes[0], *variant.sizes[3:5])
    arrays, want = {name: x.numpy() for name, x in feed.items()}, plain(*feed.values()).numpy()
    peers = torch_peers(variant, feed, dict(plain.named_buffers()) | {name: feed[name] for name in plain.fed})
    return race(variant.name, peers | sessions(folder / "model.onnx", arrays, args), want, args)


def sessions(
    model: Path, arrays: dict[str, np.ndarray], args: argparse.Namespace
) -> dict[str, Callable[[], Any]]:
    """onnxruntime on the export, and moonfuse's entry."""
    result = model
    if args.command:
        score.run_command(args.command, model, result := model.with_name("fused.onnx"))
    exported = score.open_session(model, threads=args.threads)
    ours = score.open_session(result, score.Runtime(plugin=args.plugin, provider=args.provider), args.threads)
    return {
        "onnxruntime": lambda: exported.run(None, arrays)[0],
        "moonfuse": lambda: ours.run(None, arrays)[0],
    }


def race(
    title: str, field: dict[str, Callable[[], Any]], want: np.ndarray, args: argparse.Namespace
) -> dict[str, float]:
    """Milliseconds of each contender that computes the right result."""
    calls = {}
    for name, call in field.items():
        try:
            if np.abs(np.asarray(call()) - want).max() <= 1e-4 * np.abs(want).max():
                calls[name] = call
            else:
                print(f"{title}: {name} is wrong")
        except Exception as error:
            print(f"{title}: {name} fails: {' '.join(str(error).split())[:120]}")
    return least_times(calls, 3, args.seconds, threads=args.threads)


def main(
    description: str, default: str, measure: Callable[[Any, argparse.Namespace, Path], dict[str, float]]
) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--provider", metavar="LIBRARY", help="with no --command, it is given the export")
    parser.add_argument(
        "--command", help="for example 'build/moonfuse rewrite {in} -o {out} --target moonfuse'"
    )
    parser.add_argument("--plugin", metavar="LIBRARY")
    parser.add_argument(
        "--work", type=Path, default=Path(__file__).with_name(default), help="a file that defines WORK"
    )
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave each export here, as a case for score.py"
    )
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0, help="time spent on each entry")
    parser.add_argument(
        "--require",
        type=float,
        default=0.0,
        metavar="RATIO",
        help="least geometric mean; none may be under 0.95",
    )
    args = parser.parse_args()
    prepare_torch(args.threads)
    sys.path.append(str(args.work.parent))

    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for entry in importlib.import_module(args.work.stem).WORK:
            if args.only and entry.name not in args.only:
                continue
            torch.manual_seed(0)
            torch.compiler.reset()
            times = measure(
                entry, args, (args.keep or Path(scratch)) / entry.name.replace(",", "").replace(" ", "_")
            )
            line = "  ".join(f"{name} {ms:.3f} ms" for name, ms in times.items())
            if (ours := times.pop("moonfuse", None)) is None:
                return 1
            ratios.append(min(times.values()) / ours)
            print(f"{entry.name:24} {ratios[-1]:5.2f}x  {line}", flush=True)
    mean = statistics.geometric_mean(ratios)
    print(
        f"{mean:.2f}x the fastest peer (geometric mean), worst {min(ratios):.2f}x, {args.threads} thread(s)"
    )
    return int(args.require > 0 and (mean < args.require or min(ratios) < 0.95))


if __name__ == "__main__":
    sys.exit(main(__doc__, "variants.py", measure))
