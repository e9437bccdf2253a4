"""Random trees and DAGs, and the tree layers' equations in NumPy, one node at a time."""

import functools

import numpy as np
from scipy.special import expit

from recurra.layers import TreeLSTM


def random_trees(sizes, seed=0):
    """Features with NaN padding, parents in a shuffled node order, and the mask."""
    rng = np.random.default_rng(seed)
    parents = np.full((len(sizes), max(sizes)), -1)
    mask = np.zeros((len(sizes), max(sizes)), bool)
    for row, size in enumerate(sizes):
        nodes = rng.permutation(max(sizes))[:size]
        mask[row, nodes] = True
        parents[row, nodes[1:]] = [nodes[rng.integers(i)] for i in range(1, size)]
    features = np.where(mask[..., None], rng.normal(size=(*mask.shape, 3)), np.nan)
    return features.astype("float32"), parents, mask


def random_dags(batch, size, seed=0):
    """Features, children with gaps and repeats among their three columns, and a full mask."""
    rng = np.random.default_rng(seed)
    children = (rng.random((batch, size, 3)) * np.arange(size)[:, None]).astype(int)
    children[rng.random(children.shape) < 0.4] = children[:, 0] = -1
    children = np.where(children < 0, -1, size - 1 - children)[:, ::-1].copy()  # parents first
    return rng.normal(size=(batch, size, 3)).astype("float32"), children, np.ones((batch, size), bool)


def randomised(layer):
    layer.build([(None, None, 3), (None, None)])
    rng = np.random.default_rng(1)
    layer.set_weights([rng.normal(0, 0.5, w.shape) for w in layer.weights])
    return layer


def reference(layer, features, links, mask, weights=None):
    kernel, recurrent, bias = weights or layer.get_weights()
    slots = layer.arity or 1

    @functools.cache
    def state(row, node):
        listed = np.flatnonzero(links[row] == node) if links.ndim == 2 else links[row, node]
        children = [(min(k, slots - 1), *state(row, child)) for k, child in enumerate(listed) if child >= 0]
        s = np.zeros((slots, layer.units))
        for slot, h, _ in children:
            s[slot] += h
        x = bias + (features[row, node] @ kernel if layer.inner_inputs or not children else 0)
        if not isinstance(layer, TreeLSTM):
            return np.tanh(x + s.ravel() @ recurrent), None
        (x_i, x_f, x_c, x_o) = np.split(x, 4)
        (u_i, *u_f, u_c, u_o) = np.split(recurrent, 3 + slots, axis=1)
        c = expit(x_i + s.ravel() @ u_i) * np.tanh(x_c + s.ravel() @ u_c)
        for slot, child_h, child_c in children:
            c = c + expit(x_f + (s.ravel() if layer.arity else child_h) @ u_f[slot]) * child_c
        return expit(x_o + s.ravel() @ u_o) * np.tanh(c), c

    outputs = np.zeros((*mask.shape, layer.units))
    for row, node in np.argwhere(mask):
        outputs[row, node] = state(row, node)[0]
    return outputs


def assert_gradients_match(layer, features, links, mask, upstream, gradients):
    """Checks gradients of sum(upstream * outputs), for features and then weights, by central differences."""
    values = [features.astype(float), *(w.astype(float) for w in layer.get_weights())]
    for index, gradient in enumerate(gradients):
        if gradient is None:
            continue
        direction = np.random.default_rng(index).normal(size=values[index].shape)
        ends = []
        for step in (1e-5, -1e-5):
            moved = [v + step * direction if i == index else v for i, v in enumerate(values)]
            ends.append(np.sum(upstream * reference(layer, moved[0], links, mask, moved[1:])))
        np.testing.assert_allclose(
            np.sum(direction * gradient), (ends[0] - ends[1]) / 2e-5, rtol=1e-3, atol=1e-3
        )
