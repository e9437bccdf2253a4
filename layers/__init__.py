"""Recurrent layers for Keras 3."""

from recurra.layers.attention import AdditiveAttention, Attention, MultiplicativeAttention
from recurra.layers.bidirectional import Bidirectional
from recurra.layers.cells.base import Cell
from recurra.layers.cells.gru import GRU, GRUCell
from recurra.layers.cells.indrnn import IndRNN, IndRNNCell
from recurra.layers.cells.janet import JANET, JANETCell
from recurra.layers.cells.layer_norm_lstm import LayerNormLSTM, LayerNormLSTMCell
from recurra.layers.cells.lstm import LSTM, LSTMCell
from recurra.layers.cells.peephole_lstm import PeepholeLSTM, PeepholeLSTMCell
from recurra.layers.crf import CRF, span_constraints
from recurra.layers.decoding import decode
from recurra.layers.recurrent import CellLayer, Recurrent
from recurra.layers.tree_layers import Recursive, TreeLSTM
