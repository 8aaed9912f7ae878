"""Recurrent layers: each passes `CheckLayer`, and the scan carries the step context."""

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import (
  attention,
  base_layer,
  layers,
  layers_with_attention,
  py_utils,
  rnn_cell,
  rnn_layers,
  summary_utils,
  test_utils,
)
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap

_RNG = np.random.default_rng(0)
X, SOURCE = (_RNG.normal(size=(length, 2, 4)).astype(np.float32) for length in (5, 3))
PAD = py_utils.PaddingsFromLengths([5, 3]).numpy().T
SOURCE_PAD = py_utils.PaddingsFromLengths([2, 3]).numpy().T


def _Cell(cls=rnn_cell.LSTMCellSimple, inputs=4, outputs=4, **settings):
  return cls.Params().Set(num_input_nodes=inputs, num_output_nodes=outputs, **settings)


def _Attending():
  heads = attention.MultiHeadedAttention.Params().Set(source_dim=4, query_dim=4, hidden_dim=4)
  heads.inner_atten_params = attention.AdditiveAttention.Params()
  return rnn_layers.FRNNWithAttention.Params().Set(cell=_Cell(inputs=8), attention=heads)


def _Transformer():
  p = layers_with_attention.TransformerLayer.Params().Set(source_dim=4, mask_self_atten=True)
  p.tr_atten_tpl.num_attention_heads = p.tr_fflayer_tpl.hidden_dim = 2
  return p


@pytest.mark.parametrize(
  ('params', 'inputs', 'causal'),
  [
    (
      rnn_layers.StackedFRNNLayerByLayer.Params().Set(
        cell_tpl=_Cell(rnn_cell.LayerNormalizedLSTMCellSimple, zo_prob=0.2), skip_start=0
      ),
      (X, PAD[..., None]),
      True,
    ),
    (
      rnn_layers.StackedBiFRNNLayerByLayer.Params().Set(cell_tpl=_Cell(rnn_cell.GRUCell)),
      (X, PAD[..., None]),
      False,
    ),
    (_Attending(), (SOURCE, SOURCE_PAD, X, PAD[..., None]), False),
    (_Transformer(), (X, PAD), None),
  ],
  ids=['lstm', 'gru', 'attending', 'transformer'],
)
def test_a_time_major_layer_is_well_behaved(params, inputs, causal):
  passed = test_utils.CheckLayer(params, *inputs, causal=causal).passed
  assert {'batch', 'padding', 'graph', 'xla', 'gradients'} <= set(passed)
  assert ('causality' in passed) == (causal is not False)


class _MeanOverTime(base_layer.BaseLayer):
  def FProp(self, theta, inputs, paddings):
    return inputs + tf.reduce_mean(inputs, axis=0)


def test_the_checks_know_time_from_batch():
  with pytest.raises(test_utils.LayerCheckError) as caught:
    test_utils.CheckLayer(_MeanOverTime.Params(), X, PAD, time_major=True, causal=True)
  assert set(caught.value.failures) == {'padding', 'causality'}


class _Count(base_layer.Accumulator):
  def DefaultValue(self):
    return tf.zeros([])


class _ReportingCell(rnn_cell.RNNCell):
  """Its output is dropout of ones."""

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=0.5))
    self.RegisterAccumulator('steps', _Count())

  def zero_state(self, theta, batch_size):
    return NestedMap(m=tf.zeros([batch_size, 32]))

  def GetOutput(self, state):
    return state.m

  def FProp(self, theta, state0, inputs):
    py_utils.AddAuxLoss(tf.reduce_sum(inputs.act[0]))
    summary_utils.scalar('padded', tf.reduce_sum(inputs.padding))
    self.accumulators.steps.SetValue(self.accumulators.steps.GetValue() + 1)
    return NestedMap(m=self.dropout.FProp(theta.dropout, tf.ones_like(state0.m))), NestedMap()


def test_the_scan_carries_seeds_reports_and_accumulators():
  rnn = rnn_layers.FRNN.Params().Set(name='rnn', cell=_ReportingCell.Params()).Instantiate()

  def Run(x):
    with step_context.Pass(step_context.Clock(), tf.constant([1, 2], tf.int64), do_eval=False):  # noqa: SIM117
      with py_utils.CollectOutputs() as outputs:
        dropped, _ = rnn(x, PAD[..., None])
    return dropped, outputs.aux_losses, outputs.summaries, rnn.GetAccumulatorValues()

  traced = tf.function(Run, [tf.TensorSpec([None, 2, 4])], autograph=False)
  dropped, losses, summaries, accumulated = traced(X)
  assert len({step.numpy().tobytes() for step in dropped}) == 5
  np.testing.assert_allclose(losses['cell/aux_loss'], X.sum(), rtol=1e-5)
  assert summaries['cell/padded'].numpy() == pytest.approx(2 / 5)
  assert accumulated.cell.steps == 5
  again = Run(X)
  np.testing.assert_array_equal(again[0], dropped)
  assert again[3].cell.steps == 5


def test_a_gru_starts_each_segment_afresh():
  p = rnn_layers.FRNN.Params().Set(name='rnn', cell=_Cell(rnn_cell.GRUCell), packed_input=True)
  rnn, zeros = p.Instantiate(), np.zeros([5, 2, 1], np.float32)
  segments = zeros + (np.arange(5) >= 2)[:, None, None]
  packed, _ = rnn(X, zeros, segment_id=segments)
  np.testing.assert_allclose(packed[2:], rnn(X[2:], zeros[2:], segment_id=zeros[2:])[0], atol=1e-6)
  with pytest.raises(ValueError, match='needs segment_id'):
    rnn(X, zeros)
