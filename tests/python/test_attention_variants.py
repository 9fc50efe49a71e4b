"""moonfuse.sdpa with functions, against the same functions on numpy's arrays."""

import numpy as np
import pytest

import moonfuse

rng = np.random.default_rng(0)
Q, K, V = (rng.standard_normal((2, 4, length, 16), np.float32) for length in (70, 150, 150))
SLOPES, DOCUMENTS = np.float32([0.5, 0.1, 0.01, 0]), np.sort(rng.integers(0, 4, (2, 150)))


def variants(at):
    return {
        "alibi": {"score": lambda s, b, h, i, j: s - at(SLOPES, h) * abs(i - j)},
        "cap": {"score": lambda s, b, h, i, j: np.float32(3) * np.tanh(s / 3)},
        "documents": {"keep": lambda b, h, i, j: (at(DOCUMENTS, b, i) == at(DOCUMENTS, b, j)) & ~(j > i)},
        "blocks": {"keep": lambda b, h, i, j: (i // 32 == j // 32) | (j % 50 < 2)},
        "weights": {"weights": lambda s, b, h, i, j: np.where(j <= i, np.maximum(s, 0) ** 2, 0) / 150},
        "sinks": {"sinks": SLOPES.reshape(4, 1, 1) * 10},
    }


def plainly(score=None, keep=None, weights=None, sinks=-np.inf):
    places = np.ogrid[:2, :4, 80:150, :150]
    s = Q.astype(float) @ K.swapaxes(2, 3) / 4
    s = score(s, *places) if score else s
    s = np.where(keep(*places), s, -np.inf) if keep else s
    if weights:
        return weights(s, *places) @ V
    return np.exp(s) / (np.exp(s).sum(-1, keepdims=True) + np.exp(sinks)) @ V


@pytest.mark.parametrize("name", variants(None))
def test_a_variant_computes_its_definition(name):
    wanted = plainly(**variants(lambda table, *index: table[index])[name])
    np.testing.assert_allclose(moonfuse.sdpa(Q, K, V, **variants(moonfuse.element)[name]), wanted, atol=2e-5)


@pytest.mark.parametrize(
    ("keep", "error", "cause"),
    [
        (lambda b, h, i, j: j <= i and j > 3, TypeError, "write &"),
        (lambda b, h, i, j: SLOPES[h] > 0, (TypeError, IndexError), "element|indices"),
        (lambda b, h, i, j: moonfuse.element(SLOPES, j) > 0, moonfuse.Error, "range"),
        (lambda b, h, i, j: moonfuse.element(SLOPES, h, h) > 0, moonfuse.Error, "2 indices"),
    ],
)
def test_a_wrong_function_is_refused_with_its_cause(keep, error, cause):
    with pytest.raises(error, match=cause):
        moonfuse.sdpa(Q, K, V, keep=keep)
