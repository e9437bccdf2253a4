"""One decoding loop for any step function: greedy search, beam search and sampling."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
from keras import ops

from recurra.layers.engine.primitives import has_dynamic_shapes, take_rows
from recurra.layers.typing import Tensor

DecoderStep = Callable[[Tensor, Any, Any], tuple[Tensor, Any]]

_BLOCK = 64  # tokens in a block of the two-stage top k
_DROP_SHARE = 8  # dropping finished rows copies the context, so it waits until one row in this many is done


class Decoded(NamedTuple):
    """Each row's hypotheses, best first. Slice the second axis for the n best."""

    tokens: Tensor  # [batch, beam_size, max_length], padded with the end token
    lengths: Tensor  # [batch, beam_size], not counting the end token
    scores: Tensor  # [batch, beam_size]; -inf where a row has fewer possible sequences than beams


class _Beams(NamedTuple):
    """R = rows * beam_size hypotheses, a row's beams side by side."""

    last: Tensor  # [R]
    history: Tensor  # [R, max_length]
    log_prob: Tensor  # [R]
    live: Tensor  # [R]


def decode(
    step: DecoderStep,
    start_tokens: Tensor,
    state: Any = (),
    context: Any = (),
    *,
    end_token: int,
    max_length: int | Tensor,
    limits: Tensor | None = None,
    beam_size: int = 1,
    length_penalty: float = 1.0,
    no_repeat_ngram: int = 0,
    banned: Sequence[int] = (),
    temperature: float = 0.0,
    top_k: int | None = None,
    seed: Any = None,
) -> Decoded:
    """Generates sequences, and ranks them by score = log p(tokens) / steps ** length_penalty.

    Greedy search is a beam of 1. A hypothesis that ends keeps its place in the beam, and the others compete
    for the remaining places (Sutskever et al. 2014, "Sequence to Sequence Learning with Neural Networks").
    On TensorFlow without XLA, and on PyTorch, finished rows leave the batch.

    >>> def count_down(tokens, state, context):
    ...     return 9.0 * ops.one_hot(tokens - 1, 5), state
    >>> result = decode(count_down, np.array([4, 2]), end_token=0, max_length=4, beam_size=2)
    >>> ops.convert_to_numpy(result.tokens[:, 0]).tolist()
    [[3, 2, 1, 0], [1, 0, 0, 0]]

    Args:
        step: `step(tokens [R], state, context) -> (logits [R, vocabulary], state)`. R is `beam_size` times
            the number of rows in `context`, and a row's beams are adjacent. It must not mix rows.
        start_tokens: Each row's first input, [batch].
        state: Nested tensors [batch, ...] that `step` updates. They follow their hypothesis.
        context: Nested tensors [batch, ...] that `step` only reads. They are not copied for each beam.
        end_token: The id that ends a sequence.
        max_length: The most steps, counting the end token. Under JAX or XLA it must be a Python integer.
        limits: Each row's own most steps, [batch]. A limit of 0 gives an empty sequence.
        beam_size: Hypotheses kept for each row or, when sampling, independent samples drawn for it.
        length_penalty: 0 ranks by log-probability, 1 by its mean over the steps.
        no_repeat_ngram: No run of this many tokens comes twice. 0 allows any repeat.
        banned: Ids that are never chosen.
        temperature: Above 0, tokens are sampled from softmax(logits / temperature). Scores ignore it.
        top_k: Samples among this many likeliest tokens only.
        seed: An integer or a `keras.random.SeedGenerator`, for sampling.
    """
    if beam_size < 1 or temperature < 0 or no_repeat_ngram < 0 or (top_k is not None and top_k < 1):
        raise ValueError(
            "Expected `beam_size` and `top_k` >= 1, and `temperature` and `no_repeat_ngram` >= 0. "
            f"Received: {beam_size=}, {top_k=}, {temperature=}, {no_repeat_ngram=}"
        )
    search = _Search(step, end_token, beam_size, no_repeat_ngram, tuple(banned), temperature, top_k)
    state, context = keras.tree.map_structure(ops.convert_to_tensor, (state, context))
    row = ops.arange(ops.shape(start_tokens)[0] * beam_size, dtype="int32") // beam_size
    last = take_rows(ops.cast(start_tokens, "int32"), row)
    limit = ops.zeros_like(last) + ops.cast(max_length, "int32")
    if limits is not None:
        limit = ops.minimum(limit, take_rows(ops.cast(limits, "int32"), row))
    shape = (ops.shape(last)[0], max_length)
    # A search starts from one hypothesis, or it would find the same one in every beam.
    live = ops.logical_or(ops.arange(shape[0]) % beam_size < 1, temperature > 0)
    log_prob = ops.where(live, ops.zeros_like(last, "float32"), -math.inf)
    beams = _Beams(last, ops.full(shape, end_token, "int32"), log_prob, live & (limit > 0))
    draws = keras.random.uniform(shape, dtype="float32", seed=seed) if temperature else ()

    run = search.run_dropping_rows if has_dynamic_shapes() else search.run_all_rows
    history, log_prob = run(beams, _take(state, row), (limit, draws), context)

    lengths = ops.sum(ops.cast(ops.not_equal(history, end_token), "int32"), axis=1)
    steps = ops.cast(ops.maximum(ops.minimum(lengths + 1, limit), 1), "float32")
    scores, order = ops.top_k(ops.reshape(log_prob / steps**length_penalty, (-1, beam_size)), beam_size)
    order = _flat(order, beam_size)
    return Decoded(take_rows(history, order), take_rows(lengths, order), scores)


@dataclass(frozen=True)
class _Search:
    """The loop. `fixed` holds each hypothesis's limit [R] and, when sampling, its draws [R, max_length]."""

    step: DecoderStep
    end_token: int
    beam_size: int
    no_repeat_ngram: int
    banned: tuple[int, ...]
    temperature: float
    top_k: int | None

    def run_all_rows(self, beams: _Beams, state: Any, fixed: Any, context: Any) -> tuple[Tensor, Tensor]:
        _, beams, _ = self.run_until(0, ops.zeros((), "int32"), beams, state, fixed, context)
        return beams.history, beams.log_prob

    def run_dropping_rows(self, beams: _Beams, state: Any, fixed: Any, context: Any) -> tuple[Tensor, Tensor]:
        def drop_finished(beams: _Beams, followers: Any, context: Any) -> tuple[Any, Any, Any]:
            rows = ops.cast(ops.nonzero(self.live_rows(beams))[0], "int32")
            kept = ops.reshape(rows[:, None] * self.beam_size + ops.arange(self.beam_size), (-1,))
            return _take(beams, kept), _take(followers, kept), _take(context, rows)

        def run_some(t: Tensor, results: Any, beams: _Beams, followers: Any, context: Any) -> tuple[Any, ...]:
            state, fixed, places = followers
            rows = ops.shape(places)[0] // self.beam_size
            t, beams, state = self.run_until(rows - 1 - rows // _DROP_SHARE, t, beams, state, fixed, context)
            history = ops.scatter_update(results[0], places, beams.history)
            log_prob = ops.scatter_update(results[1], places, beams.log_prob)
            return t, (history, log_prob), *drop_finished(beams, (state, fixed, places), context)

        places = ops.arange(ops.shape(beams.last)[0], dtype="int32")[:, None]
        # Dropping rows once before the loop also tells a tracer that their number varies.
        working = drop_finished(beams, (state, fixed, places), context)
        start = (ops.zeros((), "int32"), (beams.history, beams.log_prob), *working)
        return ops.while_loop(lambda t, results, beams, *_: ops.any(beams.live), run_some, start)[1]

    def live_rows(self, beams: _Beams) -> Tensor:
        return ops.any(ops.reshape(beams.live, (-1, self.beam_size)), axis=1)

    def run_until(self, left: Tensor, t: Tensor, beams: _Beams, state: Any, fixed: Any, context: Any) -> Any:
        """Steps until no more than `left` rows are unfinished."""
        limit, draws = fixed
        positions = ops.arange(ops.shape(beams.history)[1], dtype="int32")

        def unfinished(t: Tensor, beams: _Beams, state: Any) -> Tensor:
            return ops.sum(ops.cast(self.live_rows(beams), "int32")) > left

        def advance(t: Tensor, beams: _Beams, state: Any) -> tuple[Tensor, _Beams, Any]:
            logits, after = self.step(beams.last, state, context)
            state = keras.tree.pack_sequence_as(state, keras.tree.flatten(after))  # tuples may come as lists
            logits = ops.cast(logits, "float32")
            # This is logsumexp, by way of the one fused kernel that every backend has.
            log_sum = ops.max(logits, 1, keepdims=True) - ops.log(
                ops.max(ops.softmax(logits), 1, keepdims=True)
            )
            logits = self.forbid(logits, beams.history, t)
            if self.temperature:
                chosen, tokens = self.sample(logits, ops.take(draws, t, axis=1))
            else:
                chosen, tokens = _top_k(logits, self.beam_size)
            # A finished hypothesis has one continuation, itself.
            itself = ops.convert_to_tensor([0.0] + [-math.inf] * (chosen.shape[1] - 1), "float32")
            live = beams.live[:, None]
            log_prob = beams.log_prob[:, None] + ops.where(live, chosen - log_sum, itself)
            tokens = ops.where(live & (log_prob > -math.inf), tokens, self.end_token)
            history = beams.history
            width = chosen.shape[1]
            if width > 1:
                ranks = ops.where(live, log_prob, log_prob + 1e30)  # finished hypotheses keep their places
                _, best = ops.top_k(ops.reshape(ranks, (-1, self.beam_size * width)), self.beam_size)
                best = ops.reshape(_flat(best, self.beam_size * width), (-1,))
                tokens, log_prob = (take_rows(ops.reshape(x, (-1,)), best) for x in (tokens, log_prob))
                history, state = _take((history, state), best // width)
            tokens = ops.reshape(tokens, (-1,))
            log_prob = ops.reshape(log_prob, (-1,))
            history = ops.where(ops.equal(positions, t), tokens[:, None], history)
            return (
                t + 1,
                _Beams(tokens, history, log_prob, ops.not_equal(tokens, self.end_token) & (t + 1 < limit)),
                state,
            )

        return ops.while_loop(unfinished, advance, (t, beams, state))

    def forbid(self, logits: Tensor, history: Tensor, t: Tensor) -> Tensor:
        """Sets the logits of banned ids and of repeats to -inf, touching no others."""
        size = logits.shape[1]
        if self.banned:
            banned = ops.convert_to_tensor([self.banned], "int32") + ops.zeros_like(history[:, :1])
            if not 0 <= min(self.banned) <= max(self.banned) < size:
                raise ValueError(f"Expected `banned` ids from 0 to {size - 1}. Received: {self.banned}")
            logits = _add_at(logits, banned, ops.full_like(banned, -math.inf, "float32"))
        if self.no_repeat_ngram:
            # An earlier token is a repeat if the n - 1 tokens before it are the n - 1 latest.
            length = ops.shape(history)[1]
            padded = ops.pad(history, ((0, 0), (self.no_repeat_ngram - 1, 0)), constant_values=-1)
            repeats = ops.zeros_like(history) + ops.arange(length, dtype="int32") < t
            for back in range(self.no_repeat_ngram - 1):
                latest = ops.take(padded, t + back, axis=1)[:, None]
                repeats &= ops.equal(padded[:, back : back + length], latest)
            logits = _add_at(
                logits, history, ops.where(repeats, -math.inf, ops.zeros_like(history, "float32"))
            )
        return logits

    def sample(self, logits: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """Inverts the cumulative distribution at uniform `draws` [R]. Returns logits and tokens, [R, 1]."""
        logits, tokens = _top_k(logits, self.top_k) if self.top_k else (logits, None)
        weights = ops.exp((logits - ops.max(logits, 1, keepdims=True)) / self.temperature)
        below = ops.cumsum(weights, axis=1)
        passed = (below > draws[:, None] * below[:, -1:]) & (weights > 0)
        index = ops.cast(ops.argmax(ops.cast(passed, "int32"), axis=1), "int32")[:, None]
        return _pick(logits, index), index if tokens is None else _pick(tokens, index)


def _top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k largest of each row lie in the k blocks with the largest maxima, which are quicker to find."""
    size = logits.shape[1]
    if k == 1 or size <= 2 * k * _BLOCK:
        values, tokens = ops.top_k(logits, min(k, size))
        return values, ops.cast(tokens, "int32")
    count = math.ceil(size / _BLOCK)
    if size % _BLOCK:
        padding = ops.full_like(logits[:, : count * _BLOCK - size], -math.inf)
        logits = ops.concatenate([logits, padding], axis=1)
    blocks = ops.reshape(logits, (-1, _BLOCK))
    best = ops.cast(ops.top_k(ops.reshape(ops.max(blocks, axis=1), (-1, count)), k)[1], "int32")
    values, within = ops.top_k(ops.reshape(take_rows(blocks, _flat(best, count)), (-1, k * _BLOCK)), k)
    within = ops.cast(within, "int32")
    return values, _pick(best, within // _BLOCK) * _BLOCK + within % _BLOCK


def _flat(columns: Tensor, width: int) -> Tensor:
    """Turns each row's column indices [rows, n] into indices of the flattened [rows, width] matrix."""
    return ops.cast(columns, "int32") + ops.arange(0, ops.shape(columns)[0] * width, width, "int32")[:, None]


def _pick(matrix: Tensor, columns: Tensor) -> Tensor:
    return take_rows(ops.reshape(matrix, (-1,)), _flat(columns, matrix.shape[1]))


def _add_at(matrix: Tensor, columns: Tensor, values: Tensor) -> Tensor:
    places = ops.reshape(_flat(columns, matrix.shape[1]), (-1, 1))
    flat = ops.scatter_update(ops.reshape(matrix, (-1,)), places, ops.reshape(values, (-1,)), reduction="add")
    return ops.reshape(flat, (-1, matrix.shape[1]))


def _take(nested: Any, rows: Tensor) -> Any:
    return keras.tree.map_structure(lambda tensor: take_rows(tensor, rows), nested)
