import itertools

import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from scipy.special import log_softmax, softmax

from recurra.layers.decoding import decode

END = 0
START = 1


class Model:
    """A random recurrent language model that reads a context, in Keras and in NumPy."""

    def __init__(self, size, rows=5, end_bias=1.0):
        rng = np.random.default_rng(size)
        shapes = [(size, 6), (6, 6), (6, size), (rows, 6), (rows, 6)]
        self.embed, self.recur, self.out, self.state, self.context = (
            rng.normal(size=shape).astype("float32") for shape in shapes
        )
        self.bias = end_bias * np.eye(size, dtype="float32")[END]
        self.rows_seen = []

    def step(self, tokens, state, context):
        self.rows_seen.append((tokens.shape[0], context["c"].shape[0]))
        h = ops.take(self.embed, tokens, axis=0) + ops.matmul(state[0], self.recur)
        beams = ops.reshape(h, (ops.shape(context["c"])[0], -1, 6)) + context["c"][:, None]
        h = ops.reshape(ops.tanh(beams), (-1, 6))
        return ops.matmul(h, self.out) + self.bias, [h]

    def decode(self, state=None, context=None, **options):
        state, context = (self.state, self.context) if state is None else (state, context)
        start = ops.full((ops.shape(state)[0],), START)
        return decode(self.step, start, (state,), {"c": context}, end_token=END, **options)

    def next_log_probs(self, row, tokens):
        h = self.state[row].astype(float)
        for token in (START, *tokens):
            h = np.tanh(self.embed[token] + h @ self.recur + self.context[row])
        return log_softmax(h @ self.out + self.bias)

    def search(self, row, limit, beam_size=1, length_penalty=1.0, no_repeat_ngram=0, banned=()):
        live = [((), 0.0)]
        done = []
        n = no_repeat_ngram
        for _ in range(limit):
            longer = []
            for tokens, total in live:
                seen = {tokens[i : i + n] for i in range(len(tokens) - n + 1)} if n else ()
                for token, log_prob in enumerate(self.next_log_probs(row, tokens)):
                    if token not in banned and (*tokens, token)[-n:] not in seen:
                        longer.append(((*tokens, token), total + log_prob))
            best = sorted(longer, key=lambda pair: -pair[1])[: beam_size - len(done)]
            done += [pair for pair in best if pair[0][-1] == END]
            live = [pair for pair in best if pair[0][-1] != END]
        scored = [
            ([t for t in ts if t != END], p / max(len(ts), 1) ** length_penalty) for ts, p in done + live
        ]
        return sorted(scored, key=lambda pair: -pair[1])


def assert_matches(result, row, expected):
    tokens, lengths, scores = (np.asarray(part)[row] for part in result)
    assert [list(t[:n]) for t, n in zip(tokens, lengths, strict=True)][: len(expected)] == [
        t for t, _ in expected
    ]
    assert all((t[n:] == END).all() for t, n in zip(tokens, lengths, strict=True))
    np.testing.assert_allclose(scores[: len(expected)], [score for _, score in expected], atol=1e-4)
    assert np.isneginf(scores[len(expected) :]).all()


LIMITS = [7, 0, 3, 9, 1]


@pytest.mark.parametrize(
    ("size", "options"),
    [
        (7, {}),
        (7, {"no_repeat_ngram": 1, "banned": [1]}),
        (7, {"beam_size": 3, "length_penalty": 0.0}),
        (4, {"beam_size": 5, "no_repeat_ngram": 3, "length_penalty": 2.0}),
        (7, {"beam_size": 3, "no_repeat_ngram": 2, "banned": [END, 4]}),
        (500, {"beam_size": 3, "banned": [499]}),
    ],
)
def test_each_row_matches_a_search_of_that_row_alone(size, options):
    model = Model(size)
    result = model.decode(max_length=7, limits=np.array(LIMITS), **options)
    for row, limit in enumerate(LIMITS):
        assert_matches(result, row, model.search(row, min(limit, 7), **options))


@pytest.mark.parametrize(("beam_size", "jit_compile"), [(1, False), (3, False), (3, True)])
def test_graphs_take_any_batch_size(beam_size, jit_compile):
    model = Model(400)
    options = {"beam_size": beam_size, "no_repeat_ngram": 2, "banned": [3]}
    signature = [tf.TensorSpec((None, 6)), tf.TensorSpec((None, 6)), tf.TensorSpec((None,), "int32")]

    @tf.function(input_signature=signature, jit_compile=jit_compile)
    def run(state, context, limits):
        longest = 9 if jit_compile else tf.maximum(tf.reduce_max(limits), 0)
        return model.decode(state, context, max_length=longest, limits=limits, **options)

    for rows in [5] if jit_compile else [5, 1, 0]:
        result = run(model.state[:rows], model.context[:rows], np.array(LIMITS[:rows], "int32"))
        assert result.scores.shape == (rows, beam_size)
        for row in range(rows):
            assert_matches(result, row, model.search(row, LIMITS[row], **options))


def test_a_wide_beam_ranks_every_sequence():
    model = Model(3, rows=1)
    endings = [(*body, END)[:3] for n in range(4) for body in itertools.product([1, 2], repeat=n)]
    totals = {ts: sum(model.next_log_probs(0, ts[:i])[t] for i, t in enumerate(ts)) for ts in endings}
    ranked = [
        ([t for t in ts if t != END], totals[ts]) for ts in sorted(totals, key=totals.get, reverse=True)
    ]
    assert_matches(model.decode(max_length=3, beam_size=20, length_penalty=0), 0, ranked)


def test_finished_rows_leave_the_batch_and_beams_share_their_context():
    model = Model(7, rows=3)
    model.decode(max_length=4, limits=np.array([1, 4, 2]), beam_size=2, banned=[END])
    assert model.rows_seen == [(6, 3), (4, 2), (2, 1), (2, 1)]


@pytest.mark.parametrize(("temperature", "top_k"), [(1.0, None), (2.5, 3)])
def test_samples_follow_the_distribution(temperature, top_k):
    model = Model(6, rows=1)
    options = {"max_length": 2, "beam_size": 4000, "banned": [2], "temperature": temperature, "top_k": top_k}
    tokens, _, scores = (np.asarray(part)[0] for part in model.decode(seed=1, length_penalty=0, **options))

    def chances(prefix):
        logits = model.next_log_probs(0, prefix)
        logits[2] = -np.inf
        return softmax(np.where(logits >= np.sort(logits)[-(top_k or 6)], logits, -np.inf) / temperature)

    expected = np.array([chances(())[a] * (np.eye(6)[END] if a == END else chances((a,))) for a in range(6)])
    seen = np.bincount(tokens[:, 0] * 6 + tokens[:, 1], minlength=36).reshape(6, 6) / len(tokens)
    np.testing.assert_allclose(seen, expected, atol=0.025)
    assert not seen[expected == 0].any()
    first, second = tokens[-1]
    total = model.next_log_probs(0, ())[first] + (first != END) * model.next_log_probs(0, (first,))[second]
    assert scores[-1] == pytest.approx(total, abs=1e-4)
    np.testing.assert_array_equal(model.decode(seed=1, length_penalty=0, **options).tokens[0], tokens)


@pytest.mark.parametrize("options", [{"beam_size": 0}, {"temperature": -1}, {"top_k": 0}, {"banned": [7]}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Model(7).decode(max_length=3, **options)
