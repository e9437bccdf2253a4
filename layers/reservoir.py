"""Draws a reservoir, and runs one in NumPy, which needs no tracing or compiling for a single pass."""

import numpy as np

MOST_LANES = 32
LEAST_LANE_STEPS = 128
MOST_RERUNS = 4
CHECK_EVERY = 16  # steps
CALL_COST = 200_000  # the products that a matmul does in the time that NumPy takes to start one


def random_reservoir(
    units: int, spectral_radius: float, sparsity: float, random: np.random.Generator
) -> np.ndarray:
    """A sparse orthogonal matrix times `spectral_radius`, so every eigenvalue has that size.

    Each block of neighbouring units reads its own random set of as many units.
    """
    sizes = np.arange(1, units + 1)
    connections = units // sizes * sizes**2 + (units % sizes) ** 2
    size = sizes[np.abs(connections - (1 - sparsity) * units**2).argmin()]
    matrix = np.zeros((units, units))
    order = random.permutation(units)
    for start in range(0, units, size):
        sources = order[start : start + size]
        q, r = np.linalg.qr(random.normal(size=(len(sources), len(sources))))
        matrix[sources, start : start + size] = q * np.copysign(spectral_radius, np.diag(r))
    return matrix


class Reservoir:
    """`ESNCell`'s equation. Arrays are [steps, rows, width]."""

    def __init__(self, kernel: np.ndarray, recurrent: np.ndarray, bias: np.ndarray, leak: float) -> None:
        self.kernel = kernel
        self.recurrent = recurrent
        self.bias = bias
        self.leak = leak
        used = recurrent != 0
        edges = [0, *np.flatnonzero((used[:, 1:] != used[:, :-1]).any(axis=0)) + 1, len(used)]
        self.blocks = []  # neighbouring units that read the same sources, and their weights
        for start, end in zip(edges, edges[1:], strict=False):
            sources = np.flatnonzero(used[:, start])
            self.blocks.append((slice(start, end), sources, recurrent[sources, start:end]))
        self.zeros = used.size - np.count_nonzero(used)

    def run(self, inputs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Every step's state.

        One step of one sequence is too little work for a matmul. So a long sequence is cut into lanes that
        run side by side from a guess. A reservoir forgets its start: a rerun of each lane from where the
        lane before it ended soon meets the earlier run, and the rest of that run stands.
        """
        steps, rows, _ = inputs.shape
        lanes = min(MOST_LANES // rows, steps // LEAST_LANE_STEPS)
        if lanes > MOST_RERUNS:
            length = -(-steps // lanes)
            padded = np.pad(inputs, [(0, lanes * length - steps), (0, 0), (0, 0)])
            folded = padded.reshape(lanes, length, rows, -1).swapaxes(0, 1).reshape(length, lanes * rows, -1)
            states = self._run_in_order(folded, np.tile(state, (lanes, 1)))
            if any(self._rerun_meets(folded, states, rows) for _ in range(MOST_RERUNS)):
                unfolded = states.reshape(length, lanes, rows, -1).swapaxes(0, 1)
                return unfolded.reshape(lanes * length, rows, -1)[:steps]
        return self._run_in_order(inputs, state)

    def _rerun_meets(self, inputs: np.ndarray, states: np.ndarray, rows: int) -> bool:
        """Overwrites the `states` of every lane but the first, until they differ by rounding alone."""
        h = states[-1, :-rows]
        for start in range(0, len(inputs), CHECK_EVERY):
            part = np.s_[start : start + CHECK_EVERY, rows:]
            again = self._run_in_order(inputs[part], h)
            h = again[-1]
            met = np.abs(states[part][-1] - h).max() <= 8 * np.finfo(h.dtype).eps
            states[part] = again
            if met:
                return True
        return False

    def _run_in_order(self, inputs: np.ndarray, h: np.ndarray) -> np.ndarray:
        states = np.dot(inputs.reshape(-1, inputs.shape[-1]), self.kernel).reshape(*inputs.shape[:2], -1)
        states += self.bias
        by_blocks = self.zeros * len(h) > CALL_COST * len(self.blocks)
        fed_back = np.empty(h.shape, h.dtype)
        for now in states:
            if by_blocks:
                for units, sources, weights in self.blocks:
                    np.matmul(h[:, sources], weights, out=fed_back[:, units])
            else:
                np.dot(h, self.recurrent, out=fed_back)
            now += fed_back
            np.tanh(now, out=now)
            if self.leak != 1:
                now -= h
                now *= self.leak
                now += h
            h = now
        return states
