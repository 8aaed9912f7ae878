"""RNMT+ (Chen et al., 2018): layer-normalized LSTMs with multi-headed additive attention."""

from collections.abc import Sequence
from typing import Self

import tensorflow as tf

from zoo.core import attention, hyperparams, layers, nn, rnn_cell, rnn_layers
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap


def _DefineSizes(p: hyperparams.Params) -> None:
  p.Define(
    'model_dim', 0, 'The size of the inputs and the outputs, D.', validator=checks.POSITIVE_INT
  )
  p.Define('num_layers', 0, 'The number of recurrent layers.', validator=checks.POSITIVE_INT)
  p.Define(
    'dropout_prob',
    0.0,
    "The dropout rate of the inputs and of each layer's output.",
    validator=checks.BELOW_ONE,
  )
  p.Define(
    'cell_tpl',
    rnn_cell.LayerNormalizedLSTMCellSimple.Params(),
    'The template of every recurrent cell.',
  )


def _SwapBatchAndTime(x: tf.Tensor) -> tf.Tensor:
  return tf.transpose(x, [1, 0, 2])


class RnmtEncoder(nn.Encoder):
  """Bidirectional layers with skip connections, each direction giving half of D."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineSizes(p)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    dropout = layers.DropoutLayer.Params().Set(keep_prob=1 - p.dropout_prob)
    cell = p.cell_tpl.Copy().Set(num_input_nodes=p.model_dim, num_output_nodes=p.model_dim // 2)
    stack = rnn_layers.StackedBiFRNNLayerByLayer.Params().Set(
      num_layers=p.num_layers, cell_tpl=cell, dropout=dropout, skip_start=0
    )
    self.CreateChild('dropout', dropout)
    self.CreateChild('stack', stack)
    self.CreateChild('norm', layers.LayerNorm.Params().Set(input_dim=p.model_dim))

  def OutputDim(self) -> int:
    return self.params.model_dim

  def Encode(self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor) -> nn.Encoded:
    x = _SwapBatchAndTime(self.dropout.FProp(theta.dropout, inputs))
    x = self.stack.FProp(theta.stack, x, _SwapBatchAndTime(paddings[..., None]))
    return nn.Encoded(_SwapBatchAndTime(self.norm.FProp(theta.norm, x)), paddings)


class RnmtDecoder(nn.Decoder):
  """A first layer attends to the source. Its context feeds every other layer, and the output."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    _DefineSizes(p)
    heads = attention.MultiHeadedAttention.Params().Set(
      num_attention_heads=4, inner_atten_params=attention.AdditiveAttention.Params()
    )
    p.Define(
      'atten_tpl',
      heads,
      'The template of the attention to the source, whose contexts have the size model_dim.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p, dim = self.params, self.params.model_dim
    cell = p.cell_tpl.Copy().Set(num_input_nodes=2 * dim, num_output_nodes=dim)
    attending = rnn_layers.FRNNWithAttention.Params().Set(
      cell=cell.Copy().Set(name='rnn_0'),
      attention=p.atten_tpl.Copy().Set(source_dim=dim, query_dim=dim, hidden_dim=dim),
      use_zero_atten_state=True,
      atten_context_dim=dim,
    )
    others = [cell.Copy().Set(name=f'rnn_{i}') for i in range(1, p.num_layers)]
    output = layers.FCLayer.Params().Set(input_dim=2 * dim, output_dim=dim, activation='NONE')
    self.CreateChild('attending', attending)
    self.CreateChildren('rnn', [rnn_layers.FRNN.Params().Set(cell=each) for each in others])
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=1 - p.dropout_prob))
    self.CreateChild('output', output)
    self.CreateChild('norm', layers.LayerNorm.Params().Set(input_dim=dim))

  def OutputDim(self) -> int:
    return self.params.model_dim

  def Decode(
    self, theta: NestedMap, inputs: tf.Tensor, paddings: tf.Tensor, sources: Sequence[nn.Encoded]
  ) -> nn.Decoded:
    x = _SwapBatchAndTime(self.dropout.FProp(theta.dropout, inputs))
    paddings = _SwapBatchAndTime(paddings[..., None])
    contexts, x, probs, _ = self.attending.FProp(
      theta.attending, *_TimeMajor(sources[0]), x, paddings
    )
    for rnn, weights in zip(self.rnn, theta.rnn, strict=True):
      x += rnn.FProp(weights, self._Joined(theta, x, contexts), paddings)[0]
    hidden = self._Output(theta, x, contexts)
    return nn.Decoded(_SwapBatchAndTime(hidden), _SwapBatchAndTime(probs)[:, None])

  def StartDecoding(
    self, theta: NestedMap, sources: Sequence[nn.Encoded]
  ) -> tuple[NestedMap, NestedMap]:
    vectors, paddings = _TimeMajor(sources[0])
    rows = tf.shape(vectors)[1]
    packed = self.attending.InitForSourcePacked(theta.attending, vectors, paddings)
    state = NestedMap(
      attending=self.attending.zero_state(theta.attending, vectors, packed, rows),
      rnn=[rnn.zero_state(weights, rows) for rnn, weights in zip(self.rnn, theta.rnn, strict=True)],
    )
    return state, NestedMap(sources[0]._asdict())

  def DecodeStep(
    self, theta: NestedMap, inputs: tf.Tensor, state: NestedMap, shared: NestedMap, t: tf.Tensor
  ) -> tuple[tf.Tensor, NestedMap]:
    dim = self.params.model_dim
    # A search keeps a row's hypotheses together, and attention takes turns among the rows.
    places = tf.reshape(tf.range(tf.shape(inputs)[0]), [tf.shape(shared.hidden)[0], -1])
    order = tf.reshape(tf.transpose(places), [-1])
    inputs, state = tf.nest.map_structure(lambda x: tf.gather(x, order), (inputs, state))
    source = nn.Encoded(tf.ensure_shape(shared.hidden, [None, None, dim]), shared.paddings)
    packed = self.attending.InitForSourcePacked(theta.attending, *_TimeMajor(source))
    padding = tf.zeros_like(inputs[:, :1])
    attended = self.attending.Step(
      theta.attending, packed, state.attending, NestedMap(act=inputs, padding=padding)
    )
    x, states = self.attending.rnn_cell.GetOutput(attended.rnn), []
    for rnn, weights, before in zip(self.rnn, theta.rnn, state.rnn, strict=True):
      step = NestedMap(act=[self._Joined(theta, x, attended.atten)], padding=padding)
      states.append(rnn.rnn_cell.FProp(weights.cell, before, step)[0])
      x += rnn.rnn_cell.GetOutput(states[-1])
    results = self._Output(theta, x, attended.atten), NestedMap(attending=attended, rnn=states)
    back = tf.math.invert_permutation(order)
    return tf.nest.map_structure(lambda x: tf.gather(x, back), results)

  def _Joined(self, theta: NestedMap, x: tf.Tensor, contexts: tf.Tensor) -> tf.Tensor:
    return self.dropout.FProp(theta.dropout, tf.concat([x, contexts], axis=-1))

  def _Output(self, theta: NestedMap, x: tf.Tensor, contexts: tf.Tensor) -> tf.Tensor:
    hidden = self.output.FProp(theta.output, self._Joined(theta, x, contexts))
    return self.norm.FProp(theta.norm, hidden)


def _TimeMajor(source: nn.Encoded) -> tuple[tf.Tensor, tf.Tensor]:
  return _SwapBatchAndTime(source.hidden), tf.transpose(source.paddings)
