"""Lingvo's `rnn_cell`: re-exports the cells of `rnn/`."""

from zoo.core.rnn.cells import GRUCell, LayerNormalizedLSTMCellSimple, LSTMCellSimple, RNNCell

__all__ = ['GRUCell', 'LSTMCellSimple', 'LayerNormalizedLSTMCellSimple', 'RNNCell']
