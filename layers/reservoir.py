"""Draws a reservoir, and runs one in NumPy, which needs no tracing or compiling for a single pass."""

from dataclasses import dataclass

import numpy as np

MOST_LANES = 32
LEAST_LANE_STEPS = 256


def random_reservoir(
    units: int, spectral_radius: float, sparsity: float, random: np.random.Generator
) -> np.ndarray:
    """Each unit reads the same number of others. That makes a cycle, so the radius is never zero."""
    sources = max(round((1 - sparsity) * units), 1)
    matrix = np.zeros((units, units))
    for column in matrix.T:
        column[random.choice(units, sources, replace=False)] = random.normal(size=sources)
    return matrix * (spectral_radius / np.abs(np.linalg.eigvals(matrix)).max())


@dataclass(frozen=True)
class Reservoir:
    """`ESNCell`'s equation. Arrays are [steps, rows, width]."""

    kernel: np.ndarray
    recurrent_kernel: np.ndarray
    bias: np.ndarray
    leak: float

    def run(self, inputs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """Every step's state.

        One step of one sequence is too little work for a matmul. So a long sequence is cut into lanes that
        run side by side from a guess. A reservoir forgets its start: running each lane again from where the
        lane before it ended soon meets the first run, and the rest of that run stands.
        """
        steps, rows, _ = inputs.shape
        lanes = min(MOST_LANES // rows, steps // LEAST_LANE_STEPS)
        if lanes < 2:
            return self._run_in_order(inputs, state)
        length = -(-steps // lanes)
        padded = np.pad(inputs, [(0, lanes * length - steps), (0, 0), (0, 0)])
        folded = padded.reshape(lanes, length, rows, -1).swapaxes(0, 1).reshape(length, lanes * rows, -1)
        states = self._run_in_order(folded, np.tile(state, (lanes, 1)))

        rounding = 8 * np.finfo(states.dtype).eps
        mended = states[-1, :-rows]
        for start in range(0, length, 8):
            again = self._run_in_order(folded[start : start + 8, rows:], mended)
            guessed, mended = states[start : start + 8, rows:], again[-1]
            met = np.abs(guessed[-1] - mended).max() <= rounding
            guessed[:] = again
            if met:
                unfolded = states.reshape(length, lanes, rows, -1).swapaxes(0, 1)
                return unfolded.reshape(lanes * length, rows, -1)[:steps]
        return self._run_in_order(inputs, state)  # its memory is longer than a lane

    def _run_in_order(self, inputs: np.ndarray, h: np.ndarray) -> np.ndarray:
        states = np.dot(inputs.reshape(-1, inputs.shape[-1]), self.kernel).reshape(*inputs.shape[:2], -1)
        states += self.bias
        for now in states:
            now += h @ self.recurrent_kernel
            np.tanh(now, out=now)
            if self.leak != 1:
                now -= h
                now *= self.leak
                now += h
            h = now
        return states
