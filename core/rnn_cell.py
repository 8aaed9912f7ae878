"""Recurrent cells: LSTMs and the GRU."""

from zoo.core.rnn.cells import GRUCell, LayerNormalizedLSTMCellSimple, LSTMCellSimple, RNNCell

__all__ = ['GRUCell', 'LSTMCellSimple', 'LayerNormalizedLSTMCellSimple', 'RNNCell']
