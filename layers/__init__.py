"""Recurrent layers for Keras 3."""

from recurra.layers.bidirectional import Bidirectional
from recurra.layers.cells.base import Cell
from recurra.layers.cells.gru import GRU, GRUCell
from recurra.layers.cells.indrnn import IndRNN, IndRNNCell
from recurra.layers.cells.janet import JANET, JANETCell
from recurra.layers.cells.layer_norm_lstm import LayerNormLSTM, LayerNormLSTMCell
from recurra.layers.cells.lstm import LSTM, LSTMCell
from recurra.layers.cells.peephole import PeepholeLSTM, PeepholeLSTMCell
from recurra.layers.recurrent import CellLayer, Recurrent
