"""Whole models give the same outputs with fixed shapes as with shrinking ones, under XLA too."""

import numpy as np
import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo.core import batch_major_attention, search
from zoo.core.codec_task.engine import Engine
from zoo.core.config import overrides
from zoo.core.data import uncached
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap
from zoo.tasks.mt import recipes as mt


def _SlidingWindow():
  p = tiny.Llama()
  layer = p.decoder.stack.transformer_layer_params_tpl.tr_atten_tpl
  local = batch_major_attention.LocalSelfAttention.Params().Set(left_context=3)
  layer.atten_tpl = local.Set(
    **{name: value for name, value in layer.atten_tpl.IterParams() if name != 'cls'}
  )
  return p


def _FewPositions():
  """The longest prompt reaches the last position while other rows go on."""
  p = tiny.Gpt2()
  p.codec.max_positions = 65
  return p


MODELS = {
  'translation': lambda: tiny.Translation(rotary=True),
  't5': tiny.T5,
  'rnmt': lambda: mt.Rnmt(vocab_size=60, num_layers=2, model_dim=8, num_heads=2),
  'sliding_window': _SlidingWindow,
  'few_positions': _FewPositions,
}
INPUTS = tiny.Records(
  ['A dog.', 'Two small birds sit on a wall, and sing! Who wrote this? A dog', 'Who']
)


def _Changed(task, text):
  return Engine(task).With(overrides.Parse(text))


@pytest.mark.parametrize(
  ('name', 'beam_size', 'xla'),
  [
    ('translation', 2, False),
    pytest.param('translation', 2, True, marks=pytest.mark.slow),
    pytest.param('t5', 1, True, marks=pytest.mark.slow),
    pytest.param('rnmt', 2, False, marks=pytest.mark.slow),
    pytest.param('sliding_window', 2, True, marks=pytest.mark.slow),
    pytest.param('few_positions', 1, False, marks=pytest.mark.slow),
  ],
)
def test_the_loop_changes_no_prediction(name, beam_size, xla, tmp_path):
  p = MODELS[name]()
  p.decode.search = search.BeamSearch.Params().Set(beam_size=beam_size)
  task = tiny.Build(p, tmp_path)
  fixed = _Changed(task, f'task.decode.search.loop:FixedShapes;task.decode.search.loop.xla:{xla}')
  for found, wanted in zip(fixed.Predict(INPUTS), Engine(task).Predict(INPUTS), strict=True):
    assert [each.text for each in found] == [each.text for each in wanted]
    assert [each.score for each in found] == pytest.approx([x.score for x in wanted], abs=1e-4)


@pytest.mark.slow
def test_the_encoder_and_the_search_compile_as_one(tmp_path):
  task = tiny.Build(tiny.Translation(rotary=True), tmp_path)
  fixed = _Changed(task, 'task.decode.search.loop:FixedShapes').task
  source = next(uncached.Batches(task.codec, INPUTS)).src

  def Serve(model, source):
    with step_context.Evaluating(model.clock):
      return model.Serve(model.theta, NestedMap(src=source))

  found = tf.function(lambda x: Serve(fixed, x), jit_compile=True, autograph=False)(source)
  wanted = Serve(task, source)
  np.testing.assert_array_equal(found['ids'], wanted['ids'])
  np.testing.assert_allclose(found['scores'], wanted['scores'], atol=1e-4)
