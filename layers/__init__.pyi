# Written by tests/stub.py, for editors. Each option is declared in its cell or layer.
# ruff: noqa: E501, I001
# fmt: off
from typing import Any

from recurra.layers.attention import AdditiveAttention as AdditiveAttention
from recurra.layers.attention import Attention as Attention
from recurra.layers.bidirectional import Bidirectional as Bidirectional
from recurra.layers.crf import CRF as CRF
from recurra.layers.cells.base import Cell as Cell
from recurra.layers.recurrent import CellLayer as CellLayer
from recurra.layers.cells.clockwork import Clockwork as _Clockwork
from recurra.layers.cells.clockwork import ClockworkCell as _ClockworkCell
from recurra.layers.cells.dilated_rnn import DilatedRNN as _DilatedRNN
from recurra.layers.cells.dilated_rnn import DilatedRNNCell as _DilatedRNNCell
from recurra.layers.cells.esn import ESN as _ESN
from recurra.layers.cells.esn import ESNCell as _ESNCell
from recurra.layers.echo_state import EchoState as _EchoState
from recurra.layers.cells.gru import GRU as _GRU
from recurra.layers.cells.gru import GRUCell as _GRUCell
from recurra.layers.graphs import GraphNetwork as GraphNetwork
from recurra.layers.cells.irnn import IRNN as _IRNN
from recurra.layers.cells.irnn import IRNNCell as _IRNNCell
from recurra.layers.cells.indrnn import IndRNN as _IndRNN
from recurra.layers.cells.indrnn import IndRNNCell as _IndRNNCell
from recurra.layers.cells.janet import JANET as _JANET
from recurra.layers.cells.janet import JANETCell as _JANETCell
from recurra.layers.cells.jordan import Jordan as _Jordan
from recurra.layers.cells.jordan import JordanCell as _JordanCell
from recurra.layers.cells.lstm import LSTM as _LSTM
from recurra.layers.cells.lstm import LSTMCell as _LSTMCell
from recurra.layers.cells.layer_norm_lstm import LayerNormLSTM as _LayerNormLSTM
from recurra.layers.cells.layer_norm_lstm import LayerNormLSTMCell as _LayerNormLSTMCell
from recurra.layers.cells.leaky_rnn import LeakyRNN as _LeakyRNN
from recurra.layers.cells.leaky_rnn import LeakyRNNCell as _LeakyRNNCell
from recurra.layers.cells.mgu import MGU as _MGU
from recurra.layers.cells.mgu import MGUCell as _MGUCell
from recurra.layers.cells.min_gru import MinGRU as _MinGRU
from recurra.layers.cells.min_gru import MinGRUCell as _MinGRUCell
from recurra.layers.attention import MultiplicativeAttention as MultiplicativeAttention
from recurra.layers.cells.narx import NARX as _NARX
from recurra.layers.cells.narx import NARXCell as _NARXCell
from recurra.layers.cells.peephole_lstm import PeepholeLSTM as _PeepholeLSTM
from recurra.layers.cells.peephole_lstm import PeepholeLSTMCell as _PeepholeLSTMCell
from recurra.layers.online import RTRL as RTRL
from recurra.layers.recurrent import Recurrent as Recurrent
from recurra.layers.trees.recursive import Recursive as _Recursive
from recurra.layers.cells.residual_rnn import ResidualRNN as _ResidualRNN
from recurra.layers.cells.residual_rnn import ResidualRNNCell as _ResidualRNNCell
from recurra.layers.cells.simple_rnn import SimpleRNN as _SimpleRNN
from recurra.layers.cells.simple_rnn import SimpleRNNCell as _SimpleRNNCell
from recurra.layers.cells.skip_rnn import SkipRNN as _SkipRNN
from recurra.layers.cells.skip_rnn import SkipRNNCell as _SkipRNNCell
from recurra.layers.stack import Stack as Stack
from recurra.layers.cells.tdnn import TDNN as _TDNN
from recurra.layers.cells.tdnn import TDNNCell as _TDNNCell
from recurra.layers.trees.recursive import TreeLSTM as _TreeLSTM
from recurra.layers.online import TruncatedBPTT as TruncatedBPTT
from recurra.layers.decoding import decode as decode
from recurra.layers.engine.devices import is_on_gpu as is_on_gpu
from recurra.layers.crf import span_constraints as span_constraints
from recurra.layers.streaming import step_function as step_function

class Clockwork(_Clockwork):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, periods: Any = (1, 2, 4, 8), return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class ClockworkCell(_ClockworkCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, periods: Any = (1, 2, 4, 8), **kwargs: Any) -> None: ...

class DilatedRNN(_DilatedRNN):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, delay: Any = 2, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class DilatedRNNCell(_DilatedRNNCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, delay: Any = 2, **kwargs: Any) -> None: ...

class ESN(_ESN):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = None, recurrent_initializer: Any = None, bias_initializer: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, spectral_radius: Any = 0.9, leak: Any = 0.5, sparsity: Any = 0.9, input_scaling: Any = 0.5, bias_scaling: Any = 0.5, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class ESNCell(_ESNCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = None, recurrent_initializer: Any = None, bias_initializer: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, spectral_radius: Any = 0.9, leak: Any = 0.5, sparsity: Any = 0.9, input_scaling: Any = 0.5, bias_scaling: Any = 0.5, **kwargs: Any) -> None: ...

class EchoState(_EchoState):
    def __init__(self, units: int, outputs: int = 1, ridge: float | None = None, return_sequences: bool = True, *, spectral_radius: Any = 0.9, leak: Any = 0.5, sparsity: Any = 0.9, input_scaling: Any = 0.5, bias_scaling: Any = 0.5, seed: Any = None, **kwargs: Any) -> None: ...

class GRU(_GRU):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, reset_after: bool = True, use_cudnn: Any = 'auto', *, zero_output_for_mask: bool = False, **kwargs: Any) -> None: ...

class GRUCell(_GRUCell):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, reset_after: bool = True, seed: Any = None, **kwargs: Any) -> None: ...

class IRNN(_IRNN):
    def __init__(self, units: int, activation: Any = 'relu', use_bias: bool = True, kernel_initializer: Any = {'class_name': 'VarianceScaling', 'config': {'scale': 0.01}}, recurrent_initializer: Any = 'identity', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, seed: Any = None, *, ceiling: Any = 20.0, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', **kwargs: Any) -> None: ...

class IRNNCell(_IRNNCell):
    def __init__(self, units: int, activation: Any = 'relu', use_bias: bool = True, kernel_initializer: Any = {'class_name': 'VarianceScaling', 'config': {'scale': 0.01}}, recurrent_initializer: Any = 'identity', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, *, ceiling: Any = 20.0, **kwargs: Any) -> None: ...

class IndRNN(_IndRNN):
    def __init__(self, units: int, activation: Any = 'relu', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = None, bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, max_steps: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class IndRNNCell(_IndRNNCell):
    def __init__(self, units: int, activation: Any = 'relu', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = None, bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, max_steps: Any = None, **kwargs: Any) -> None: ...

class JANET(_JANET):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', *, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, beta: Any = 1.0, max_steps: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class JANETCell(_JANETCell):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', *, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, beta: Any = 1.0, max_steps: Any = None, **kwargs: Any) -> None: ...

class Jordan(_Jordan):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, taps: Any = 1, feedback: Any = 1, hidden_units: Any = None, output_activation: Any = 'linear', teacher_forcing: bool = False, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class JordanCell(_JordanCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, taps: Any = 1, feedback: Any = 1, hidden_units: Any = None, output_activation: Any = 'linear', teacher_forcing: bool = False, **kwargs: Any) -> None: ...

class LSTM(_LSTM):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, use_cudnn: Any = 'auto', *, forget_gate: Any = 'separate', chrono_steps: Any = None, zero_output_for_mask: bool = False, **kwargs: Any) -> None: ...

class LSTMCell(_LSTMCell):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, *, forget_gate: Any = 'separate', chrono_steps: Any = None, **kwargs: Any) -> None: ...

class LayerNormLSTM(_LayerNormLSTM):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, use_cudnn: Any = 'auto', *, forget_gate: Any = 'separate', chrono_steps: Any = None, norm_gamma_initializer: Any = 'ones', norm_beta_initializer: Any = 'zeros', recurrent_gamma_initializer: Any = {'class_name': 'Constant', 'config': {'value': 0.3}}, norm_epsilon: Any = 0.001, zero_output_for_mask: bool = False, **kwargs: Any) -> None: ...

class LayerNormLSTMCell(_LayerNormLSTMCell):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, *, forget_gate: Any = 'separate', chrono_steps: Any = None, norm_gamma_initializer: Any = 'ones', norm_beta_initializer: Any = 'zeros', recurrent_gamma_initializer: Any = {'class_name': 'Constant', 'config': {'value': 0.3}}, norm_epsilon: Any = 0.001, **kwargs: Any) -> None: ...

class LeakyRNN(_LeakyRNN):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, leak: Any = None, learn_leak: bool = True, max_steps: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class LeakyRNNCell(_LeakyRNNCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, leak: Any = None, learn_leak: bool = True, max_steps: Any = None, **kwargs: Any) -> None: ...

class MGU(_MGU):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, use_cudnn: Any = 'auto', *, chrono_steps: Any = None, zero_output_for_mask: bool = False, **kwargs: Any) -> None: ...

class MGUCell(_MGUCell):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, *, chrono_steps: Any = None, **kwargs: Any) -> None: ...

class MinGRU(_MinGRU):
    def __init__(self, units: int, activation: Any = 'linear', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', *, bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, unit_forget_bias: bool = True, chrono_steps: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class MinGRUCell(_MinGRUCell):
    def __init__(self, units: int, activation: Any = 'linear', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', *, bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, unit_forget_bias: bool = True, chrono_steps: Any = None, **kwargs: Any) -> None: ...

class NARX(_NARX):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, taps: Any = 3, feedback: Any = 3, hidden_units: Any = None, output_activation: Any = 'linear', teacher_forcing: bool = False, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class NARXCell(_NARXCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, taps: Any = 3, feedback: Any = 3, hidden_units: Any = None, output_activation: Any = 'linear', teacher_forcing: bool = False, **kwargs: Any) -> None: ...

class PeepholeLSTM(_PeepholeLSTM):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, use_cudnn: Any = 'auto', *, forget_gate: Any = 'separate', chrono_steps: Any = None, peephole_initializer: Any = 'zeros', zero_output_for_mask: bool = False, **kwargs: Any) -> None: ...

class PeepholeLSTMCell(_PeepholeLSTMCell):
    def __init__(self, units: int, activation: Any = 'tanh', recurrent_activation: Any = 'sigmoid', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', unit_forget_bias: bool = True, kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, *, forget_gate: Any = 'separate', chrono_steps: Any = None, peephole_initializer: Any = 'zeros', **kwargs: Any) -> None: ...

class Recursive(_Recursive):
    def __init__(self, units: int, arity: int | None = None, *, return_sequences: bool = False, inner_inputs: bool = True, activation: Any = 'tanh', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, **kwargs: Any) -> None: ...

class ResidualRNN(_ResidualRNN):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'zeros', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, step_size: Any = 0.1, ceiling: Any = 2.0, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class ResidualRNNCell(_ResidualRNNCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'zeros', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, step_size: Any = 0.1, ceiling: Any = 2.0, **kwargs: Any) -> None: ...

class SimpleRNN(_SimpleRNN):
    def __init__(self, units: int, activation: Any = 'tanh', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, activity_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, seed: Any = None, *, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', **kwargs: Any) -> None: ...

class SimpleRNNCell(_SimpleRNNCell):
    def __init__(self, units: int, activation: Any = 'tanh', use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, **kwargs: Any) -> None: ...

class SkipRNN(_SkipRNN):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, delay: Any = 4, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class SkipRNNCell(_SkipRNNCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', recurrent_initializer: Any = 'orthogonal', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, recurrent_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, recurrent_dropout: Any = 0.0, seed: Any = None, delay: Any = 4, **kwargs: Any) -> None: ...

class TDNN(_TDNN):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, seed: Any = None, taps: Any = 4, return_sequences: bool = False, return_state: bool = False, go_backwards: bool = False, stateful: bool = False, unroll: bool = False, zero_output_for_mask: bool = False, use_cudnn: Any = 'auto', activity_regularizer: Any = None, **kwargs: Any) -> None: ...

class TDNNCell(_TDNNCell):
    def __init__(self, units: int, activation: Any = 'tanh', *, use_bias: bool = True, kernel_initializer: Any = 'glorot_uniform', bias_initializer: Any = 'zeros', kernel_regularizer: Any = None, bias_regularizer: Any = None, kernel_constraint: Any = None, bias_constraint: Any = None, dropout: Any = 0.0, seed: Any = None, taps: Any = 4, **kwargs: Any) -> None: ...

class TreeLSTM(_TreeLSTM):
    def __init__(self, units: int, arity: int | None = None, *, recurrent_dropout: float = 0.0, seed: int | None = None, return_sequences: bool = False, inner_inputs: bool = True, activation: Any = 'tanh', kernel_regularizer: Any = None, recurrent_regularizer: Any = None, **kwargs: Any) -> None: ...
