"""Lingvo's `model_helper`: the params of a recurrent layer around given cells."""

from zoo.core import errors, hyperparams, rnn_layers

__all__ = ['CreateBidirectionalRNNParams', 'CreateUnidirectionalRNNParams']


def CreateUnidirectionalRNNParams(
  layer_params: hyperparams.Params, cell_params: hyperparams.Params
) -> hyperparams.Params:
  """Returns the params of an `FRNN` of a cell. `layer_params.unidi_rnn_type` must be 'func'."""
  _RequireFunctional(layer_params, 'unidi_rnn_type')
  return rnn_layers.FRNN.Params().Set(cell=cell_params)


def CreateBidirectionalRNNParams(
  layer_params: hyperparams.Params,
  forward_cell_params: hyperparams.Params,
  backward_cell_params: hyperparams.Params,
) -> hyperparams.Params:
  """Returns the params of a `BidirectionalFRNN`. `layer_params.bidi_rnn_type` must be 'func'."""
  _RequireFunctional(layer_params, 'bidi_rnn_type')
  return rnn_layers.BidirectionalFRNN.Params().Set(
    fwd=forward_cell_params, bak=backward_cell_params
  )


def _RequireFunctional(p: hyperparams.Params, name: str) -> None:
  if p.Get(name) != 'func':
    raise errors.NotSupportedError(f"{name} must be 'func', not {p.Get(name)!r}.")
