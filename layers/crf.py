"""A linear-chain conditional random field.

Inside this file, tag 0 is a boundary that comes before and after every sequence, and the user's tags count
from 1. Start and end scores are then transitions like any other.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from keras.src.backend.common.masking import get_keras_mask

from recurra.layers.base import Layer
from recurra.layers.engine.primitives import require, scan, take_rows, transposed_mask
from recurra.layers.fit_weights import fit_weights
from recurra.layers.masks import fitted_mask, require_size, shapes_agree
from recurra.layers.typing import Tensor

FORBIDDEN = -1e9  # finite, so that no difference of scores is NaN
_UNDERFLOW = -70.0  # a log-probability below this is near the end of float32's range


@keras.saving.register_keras_serializable("recurra")
class CRF(Layer):
    """p(y | x) = exp(start[y_1] + sum_t x_t[y_t] + sum_t transitions[y_t-1, y_t] + end[y_T]) / Z(x).

    Lafferty et al. 2001, "Conditional Random Fields". The inputs x are emission scores [batch, steps, tags],
    as from a `Dense` layer. Masked steps, wherever they are, are skipped. Calling the layer returns the
    likeliest tags. Given the true `tags` too, it adds their mean negative log-likelihood as a loss, with each
    sequence weighted by the `sample_weight` of `fit`. A `mask` left out is the one attached to the emissions.

    >>> crf = CRF(3, **span_constraints(["O", "B-PER", "I-PER"]))
    >>> emissions = np.array([[[0.0, 1.0, 5.0], [0.0, 0.0, 5.0], [5.0, 0.0, 0.0]]])
    >>> ops.convert_to_numpy(crf(emissions)).tolist()  # a span cannot open with I-PER
    [[1, 2, 0]]

    Args:
        num_tags: Number of tags.
        allowed_transitions: Booleans [from, to]. By default all are allowed.
        allowed_starts: Booleans [tags]: which tags may come first.
        allowed_ends: Booleans [tags]: which tags may come last.
    """

    def __init__(
        self,
        num_tags: int,
        allowed_transitions: Any = None,
        allowed_starts: Any = None,
        allowed_ends: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs | {"autocast": False})  # sums over paths need full precision
        if num_tags <= 0:
            raise ValueError(f"Expected `num_tags` to be a positive integer. Received: {num_tags=}")
        self.num_tags = num_tags
        self.supports_masking = True
        self.input_spec = keras.InputSpec(ndim=3, axes={-1: num_tags})
        self.allowed = np.ones((num_tags + 1, num_tags + 1), bool)
        given = (allowed_transitions, allowed_starts, allowed_ends)
        for (name, part), value in zip(self._allowed_parts().items(), given, strict=True):
            if value is not None:
                if np.shape(value) != part.shape:
                    raise ValueError(f"Expected `{name}` of shape {part.shape}. Received: {np.shape(value)}")
                part[...] = value
        shapes = {"transitions": (num_tags, num_tags), "start": (num_tags,), "end": (num_tags,)}
        self.transitions, self.start, self.end = (
            self.add_weight(name=name, shape=shape, initializer="zeros", autocast=False)
            for name, shape in shapes.items()
        )
        self.built = True

    def call(
        self, emissions: Tensor, tags: Tensor | None = None, emissions_mask: Any = None, mask: Any = None
    ) -> Tensor:
        mask = emissions_mask if mask is None else mask
        if tags is not None:
            self.add_loss(-ops.mean(self._weighted(self.log_likelihood(emissions, tags, mask))))
        return self.viterbi(emissions, mask)[0]

    def _weighted(self, likelihoods: Tensor) -> Tensor:
        weights = fit_weights(self)
        if weights is None:
            return likelihoods
        weights = ops.cast(ops.reshape(weights, (-1,)), likelihoods.dtype)
        message = "Expected one `sample_weight` for each sequence. To leave steps out, mask them."
        require_size(weights, 0, ops.shape(likelihoods)[0], message)
        return likelihoods * weights

    def log_likelihood(self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None) -> Tensor:
        """log p(tags | emissions), [batch]. Tags that break a constraint get about -1e9.

        An unmasked tag out of range is an error. XLA and compiled JAX cannot raise one, and give NaN.

        The gradient is observed counts minus expected counts, from one forward-backward pass and no
        backpropagation through time. So there is no second derivative.
        """
        emissions, mask = self._bounded(emissions, mask)
        tags, in_range = self._checked_tags(tags, mask[:, :-1])
        matrix = self._matrix()
        matrix -= ops.stop_gradient(ops.max(matrix))
        fixed_emissions = ops.stop_gradient(emissions)
        fixed_matrix = ops.stop_gradient(matrix)
        expected = _posterior(fixed_emissions, mask, fixed_matrix)

        tags = ops.pad(tags + 1, ((0, 0), (0, 1))) * ops.cast(mask, "int32")
        observed = ops.one_hot(tags, self.num_tags + 1, dtype=self.variable_dtype)
        moves = take_rows(ops.reshape(matrix, (-1,)), _previous(tags, mask) * (self.num_tags + 1) + tags)
        # These two terms are zero, and carry the gradient of log Z.
        log_z = expected.log_z_terms + ops.sum(expected.marginals * (emissions - fixed_emissions), axis=2)
        log_z_moves = ops.sum(expected.moves * (matrix - fixed_matrix), axis=(1, 2))
        terms = ops.sum(observed * emissions, axis=2) + moves - log_z
        return ops.where(in_range, ops.sum(ops.where(mask, terms, 0), axis=1) - log_z_moves, np.nan)

    def _checked_tags(self, tags: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Tags that are safe to index with, and whether each row's unmasked ones were in range."""
        tags = ops.cast(tags, "int32")
        if not shapes_agree(tags.shape, mask.shape):
            raise ValueError(f"Expected `tags` of shape {tuple(mask.shape)}. Received: {tuple(tags.shape)}")
        for axis, size in enumerate(ops.shape(mask)):
            require_size(tags, axis, size, "Expected `tags` with the emissions' batch and steps.")
        tags = ops.where(mask, tags, 0)
        safe = ops.clip(tags, 0, self.num_tags - 1)
        in_range = ops.all(ops.equal(tags, safe), axis=1)
        require(in_range, f"Expected `tags` from 0 to {self.num_tags - 1} at every unmasked step.")
        return safe, in_range

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """p(y_t = tag | emissions), [batch, steps, tags], and zeros at masked steps."""
        matrix = self._matrix()
        return _posterior(*self._bounded(emissions, mask), matrix - ops.max(matrix)).marginals[:, :-1, 1:]

    def viterbi(self, emissions: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The likeliest tags [batch, steps], 0 at masked steps, and their unnormalised score [batch]."""
        emissions, mask = self._bounded(emissions, mask)
        emissions = ops.stop_gradient(emissions)
        into = ops.stop_gradient(ops.transpose(self._matrix()))  # [to, from]
        emissions = ops.transpose(emissions, (1, 0, 2))
        mask = transposed_mask(mask)

        def extend(best: Tensor, now: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
            return ops.where(now[1][:, None], ops.max(best[:, None] + into, axis=2) + now[0], best), best

        def trace_back(tag: Tensor, now: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
            previous = ops.cast(ops.argmax(now[0] + take_rows(into, tag), axis=1), "int32")
            return ops.where(now[1], previous, tag), tag

        best, before = scan(extend, emissions[-1], (emissions, mask))
        _, tags = scan(trace_back, ops.zeros_like(mask[0], "int32"), (before, mask), reverse=True)
        tags = ops.transpose(ops.where(mask, ops.cast(tags - 1, "float32"), 0)[:-1])
        return ops.cast(tags, "int32"), best[:, 0]

    def _matrix(self) -> Tensor:
        first_row = ops.pad(ops.convert_to_tensor(self.start), ((1, 0),))[None]
        other_rows = ops.concatenate([ops.expand_dims(self.end, 1), self.transitions], axis=1)
        return ops.where(self.allowed, ops.concatenate([first_row, other_rows]), FORBIDDEN)

    def _bounded(self, emissions: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Adds the boundary tag, and a last step at which it is the only choice."""
        given = get_keras_mask(emissions) if mask is None else mask
        emissions = ops.maximum(ops.cast(emissions, self.variable_dtype), FORBIDDEN)
        mask = fitted_mask(given, emissions)
        if mask is None:
            mask = ops.ones_like(emissions[..., 0], "bool")
        emissions = ops.where(mask[..., None], emissions, 0)  # padding may hold NaN
        tags = ops.pad(emissions, ((0, 0), (0, 1), (0, 0)), constant_values=FORBIDDEN)
        boundary = ops.pad(ops.full_like(emissions[..., :1], FORBIDDEN), ((0, 0), (0, 1), (0, 0)))
        mask = ops.pad(ops.cast(mask, "int32"), ((0, 0), (0, 1)), constant_values=1) > 0
        return ops.concatenate([boundary, tags], axis=2), mask

    def _allowed_parts(self) -> dict[str, np.ndarray]:
        return {
            "allowed_transitions": self.allowed[1:, 1:],
            "allowed_starts": self.allowed[0, 1:],
            "allowed_ends": self.allowed[1:, 0],
        }

    def compute_output_spec(self, emissions: Any, *args: Any, **kwargs: Any) -> keras.KerasTensor:
        return keras.KerasTensor(emissions.shape[:2], "int32")

    def get_config(self) -> dict[str, Any]:
        constraints = {name: part.tolist() for name, part in self._allowed_parts().items() if not part.all()}
        return super().get_config() | {"num_tags": self.num_tags} | constraints


def span_constraints(tags: Sequence[str]) -> dict[str, np.ndarray]:
    """`CRF`'s three `allowed_` arguments for BIO or BIOES tags, such as "B-PER".

    The scheme is BIOES if any tag starts with E- or S- (or BILOU's L- or U-). A tag with no such prefix
    is outside every span, like "O".

    >>> span_constraints(["O", "B-LOC", "I-LOC", "E-LOC", "S-LOC"])["allowed_ends"].tolist()
    [True, False, False, True, True]
    """
    prefix, _, kind = np.array([tag.partition("-") for tag in tags]).T
    continues = np.isin(prefix, ["I", "E", "L"])
    may_go_on = np.isin(prefix, ["B", "I"])
    must_go_on = may_go_on & np.isin(prefix, ["E", "S", "L", "U"]).any()
    same_span = may_go_on[:, None] & (kind[:, None] == kind)
    return {
        "allowed_transitions": np.where(continues, same_span, ~must_go_on[:, None]),
        "allowed_starts": ~continues,
        "allowed_ends": ~must_go_on,
    }


class _Posterior(NamedTuple):
    log_z_terms: Tensor  # [batch, steps]: those at unmasked steps sum to log Z
    marginals: Tensor  # [batch, steps, tags]
    moves: Tensor  # [batch, from, to]: expected counts of transitions


def _posterior(emissions: Tensor, mask: Tensor, matrix: Tensor) -> _Posterior:
    """Forward-backward by matmuls of probabilities, redone with logarithms if any of them underflowed."""
    quick, underflowed = _forward_backward(emissions, mask, matrix, by_matmul=True)
    return ops.cond(
        underflowed, lambda: _forward_backward(emissions, mask, matrix, by_matmul=False)[0], lambda: quick
    )


def _forward_backward(
    emissions: Tensor, mask: Tensor, matrix: Tensor, by_matmul: bool
) -> tuple[_Posterior, Tensor]:
    """Runs both directions in one loop, on tensors [steps, direction, batch, tags]. `matrix` is at most 0."""

    def both_ways(forward: Tensor) -> Tensor:
        return ops.stack([forward, ops.concatenate([ops.flip(forward[:-1], 0), forward[-1:]])], axis=1)

    def send(beliefs: Tensor) -> Tensor:
        """log(exp(beliefs) @ exp(matrices))"""
        if not by_matmul:
            return ops.logsumexp(beliefs[..., None] + matrices[:, None], axis=-2)
        total = ops.matmul(ops.exp(beliefs), factors)
        return ops.where(total > 0, ops.log(total + 1e-37), FORBIDDEN)

    def advance(carry: Sequence[Tensor], now: Sequence[Tensor]) -> tuple[Any, Any]:
        beliefs = carry[0]
        message = send(beliefs)
        after = message + now[0]
        after = ops.where(now[1] > 0, after - ops.max(after, axis=-1, keepdims=True), beliefs)
        return (after, message), (beliefs, message)

    matrices = ops.stack([matrix, ops.transpose(matrix)])
    factors = ops.exp(matrices)
    inputs = both_ways(ops.transpose(emissions, (1, 0, 2)))
    real = both_ways(ops.cast(transposed_mask(mask), "float32"))[..., None]
    _, (beliefs, messages) = scan(advance, (inputs[-1], inputs[-1]), (inputs, real))

    ways_in = ops.einsum(
        "sdbi,dij->sdbj", *(ops.cast(x > FORBIDDEN / 2, "float32") for x in (beliefs, matrices))
    )
    underflowed = ops.any((ways_in > 0) & (messages < _UNDERFLOW))

    behind = ops.concatenate([ops.flip(messages[:-1, 1], 0), inputs[-1:, 1]])
    before, ahead, behind = (ops.transpose(x, (1, 0, 2)) for x in (beliefs[:, 0], messages[:, 0], behind))
    marginals = ops.where(mask[..., None], ops.softmax(ahead + emissions + behind), 0)
    # p(from, to) = p(to) * exp(before[from] + matrix[from, to] - ahead[to])
    if by_matmul:
        arrivals = marginals * ops.exp(-ops.maximum(ahead, _UNDERFLOW))
        moves = ops.matmul(ops.transpose(ops.exp(before), (0, 2, 1)), arrivals) * factors[0]
    else:
        moves = ops.sum(ops.softmax(before[..., None] + matrix, axis=2) * marginals[:, :, None], axis=1)
    return _Posterior(ops.max(ahead + emissions, axis=2), marginals, moves), underflowed


def _previous(tags: Tensor, mask: Tensor) -> Tensor:
    """For each unmasked step, the tag of the unmasked step before it. `tags` is 0 at masked steps."""
    batch, steps = ops.shape(tags)
    place = ops.cumsum(ops.cast(mask, "int32"), axis=1) + ops.arange(batch, dtype="int32")[:, None] * (
        steps + 1
    )
    packed = ops.segment_sum(ops.reshape(tags, (-1,)), ops.reshape(place, (-1,)), batch * (steps + 1))
    return take_rows(packed, ops.maximum(place - 1, 0))
