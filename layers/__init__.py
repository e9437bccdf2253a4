"""Recurrent layers for Keras 3."""

from recurra.layers.attention import AdditiveAttention, Attention, MultiplicativeAttention
from recurra.layers.bidirectional import Bidirectional
from recurra.layers.cells.base import Cell
from recurra.layers.cells.clockwork import Clockwork, ClockworkCell
from recurra.layers.cells.dilated_rnn import DilatedRNN, DilatedRNNCell
from recurra.layers.cells.esn import ESN, ESNCell
from recurra.layers.cells.gru import GRU, GRUCell
from recurra.layers.cells.indrnn import IndRNN, IndRNNCell
from recurra.layers.cells.irnn import IRNN, IRNNCell
from recurra.layers.cells.janet import JANET, JANETCell
from recurra.layers.cells.jordan import Jordan, JordanCell
from recurra.layers.cells.layer_norm_lstm import LayerNormLSTM, LayerNormLSTMCell
from recurra.layers.cells.leaky_rnn import LeakyRNN, LeakyRNNCell
from recurra.layers.cells.lstm import LSTM, LSTMCell
from recurra.layers.cells.mgu import MGU, MGUCell
from recurra.layers.cells.min_gru import MinGRU, MinGRUCell
from recurra.layers.cells.narx import NARX, NARXCell
from recurra.layers.cells.peephole_lstm import PeepholeLSTM, PeepholeLSTMCell
from recurra.layers.cells.residual_rnn import ResidualRNN, ResidualRNNCell
from recurra.layers.cells.simple_rnn import SimpleRNN, SimpleRNNCell
from recurra.layers.cells.skip_rnn import SkipRNN, SkipRNNCell
from recurra.layers.cells.tdnn import TDNN, TDNNCell
from recurra.layers.crf import CRF, span_constraints
from recurra.layers.decoding import decode
from recurra.layers.echo_state import EchoState
from recurra.layers.engine.devices import is_on_gpu
from recurra.layers.graphs import GraphNetwork
from recurra.layers.online import RTRL, TruncatedBPTT
from recurra.layers.recurrent import CellLayer, Recurrent
from recurra.layers.stack import Stack
from recurra.layers.streaming import step_function
from recurra.layers.trees.recursive import Recursive, TreeLSTM
