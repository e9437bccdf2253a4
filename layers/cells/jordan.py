"""The Jordan network: the output, not the hidden layer, is fed back."""

import keras

from recurra.layers.cells.base import GATE_OPTIONS
from recurra.layers.cells.narx import NARXCell
from recurra.layers.recurrent import CellLayer


@keras.saving.register_keras_serializable("recurra")
class JordanCell(NARXCell):
    """Jordan 1986, "Serial order: a parallel distributed processing approach".

        h = tanh(x W + y U + b)
        y' = h V + c

    This is `NARXCell` with windows of one step, and it has the same options. The state is y.

    >>> x, truth = np.ones((2, 5, 3)), np.ones((2, 5, 1))
    >>> truth[:, 3:] = np.nan  # forced for three steps, and then free
    >>> layer = Jordan(1, teacher_forcing=True, return_sequences=True)
    >>> tuple(layer(np.concatenate([x, truth], axis=-1)).shape)
    (2, 5, 1)
    """

    options = {"taps": 1, "feedback": 1}
    lacks = GATE_OPTIONS


@keras.saving.register_keras_serializable("recurra")
class Jordan(CellLayer):
    """`JordanCell` over sequences."""

    cell_class = JordanCell
