"""CTranslate2's engine against the live model, and what it cannot express."""

import functools

import ctranslate2
import numpy as np
import pytest

from tests.core.exporting import tiny
from zoo.core import data, errors, layers, search
from zoo.core.codec_task.engine import Engine
from zoo.core.exporting import ctranslate2_limits, ctranslate2_model, ctranslate2_search, export
from zoo.tasks.bert import classification
from zoo.tasks.lm import rotary
from zoo.tasks.mt import recipes, round_trip

LAYER = 'stack.transformer_layer_params_tpl'


def Changed(p, changes):
  for path, value in changes.items():
    owner, _, name = path.rpartition('.')
    (p.Get(owner) if owner else p).Set(**{name: value})
  return p


def Untied():
  return Changed(
    tiny.Translation(activation='GELU'),
    {
      'codec.target_tokenizer': data.Characters.Params(),
      'softmax': layers.SimpleFullSoftmax.Params(),
      'target_emb': layers.SimpleEmbeddingLayer.Params(),
      'encoder.position_tpl': None,
      'decoder.input_norm_tpl': layers.LayerNorm.Params().Set(bias=False),
      f'decoder.{LAYER}.tr_atten_tpl.atten_tpl.enable_per_dim_scale': True,
    },
  )


def Scaled(cls, **options):
  return tiny.Llama(rope=cls.Params().Set(factor=4.0, max_timescale=100.0, **options))


DESIGNS = {
  'sinusoids_and_rotary': lambda: tiny.Translation(rotary=True, activation='SWISH_GLU'),
  't5': tiny.T5,
  'gpt2': tiny.Gpt2,
  'llama_grouped': lambda: tiny.Llama(num_kv_heads=2, dim_per_head=12, tied=False),
}
RARER_DESIGNS = {
  'post_norm': lambda: tiny.Translation(pre_norm=False),
  'untied': Untied,
  'reverse': lambda: Changed(
    tiny.Translation(task=round_trip.RoundTripTask), {'decode.reverse': True}
  ),
  't5_1.1': lambda: tiny.T5(activation='GELU_APPROXIMATE_GLU', tied=False, shared_bias=False),
  'one_key_head': lambda: tiny.Llama(num_kv_heads=1, atten_bias=True, feed_forward_bias=True),
  'linear': lambda: Scaled(rotary.LinearScaling),
  'llama3': lambda: Scaled(rotary.Llama3Scaling, original_positions=16),
  'yarn': lambda: Scaled(rotary.YarnScaling, original_positions=16, many_turns=2.0),
}


@pytest.mark.parametrize(
  'name', [*DESIGNS, *(pytest.param(name, marks=pytest.mark.slow) for name in RARER_DESIGNS)]
)
def test_the_engine_scores_as_the_live_model_does(tmp_path, name):
  task = tiny.Build((DESIGNS | RARER_DESIGNS)[name](), tmp_path)
  (report,) = export.Export(task, ctranslate2_model.Export, tmp_path / 'out')
  assert '4 of 4' in report
  sides = task.Network()

  def Tokens(side, texts):
    return [[side.tokenizer.pieces[i] for i in ids] for ids in side.tokenizer.Encode(texts)]

  inputs, targets = tiny.SENTENCES[::-1], Tokens(sides.decoder, tiny.SENTENCES)
  if sides.encoder:
    found = ctranslate2.Translator(str(tmp_path / 'out')).score_batch(
      Tokens(sides.encoder, inputs), targets
    )
    records = tiny.Records(zip(inputs, tiny.SENTENCES, strict=True))
  else:
    rows = [['<s>', *each, '</s>'] for each in targets]
    found = ctranslate2.Generator(str(tmp_path / 'out')).score_batch(rows)
    records = tiny.Records(tiny.SENTENCES)
  live = Engine(task).Score(records)
  np.testing.assert_allclose([sum(each.log_probs) for each in found], live, rtol=1e-4)


def test_int8_loads_as_int8(tmp_path):
  task = tiny.Build(tiny.Translation(rotary=True), tmp_path)
  write = functools.partial(ctranslate2_model.Export, quantization='int8')
  assert 'in int8' in export.Export(task, write, tmp_path / 'out')[0]
  assert ctranslate2.Translator(str(tmp_path / 'out')).compute_type == 'int8_float32'


@pytest.mark.parametrize(
  'changes',
  [
    {f'encoder.{LAYER}.tr_fflayer_tpl.activation': 'SQUARED_RELU'},
    {f'decoder.{LAYER}.tr_atten_tpl.primer_hybrid_norm': True, 'softmax.logits_soft_max': 9.0},
    {'encoder.stack.layernorm_tpl.epsilon': 1e-3},
    {f'encoder.{LAYER}.tr_fflayer_tpl.ln_tpl': None},
    {f'encoder.{LAYER}.tr_atten_tpl.pre_layer_norm': False},
    {
      f'decoder.{LAYER}.tr_atten_tpl.atten_tpl.rope_tpl': (
        layers.RotaryPositionalEmbeddingLayer.Params()
      )
    },
  ],
)
def test_a_refusal_names_each_param(tmp_path, changes):
  task = tiny.Build(Changed(tiny.Translation(), changes), tmp_path)
  with pytest.raises(errors.NotSupportedError) as caught:
    export.Export(task, ctranslate2_model.Export, tmp_path / 'out')
  assert all(f'task.{path} is' in str(caught.value) for path in changes)
  assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize(
  ('p', 'fields', 'message'),
  [
    (tiny.Translation(rotary=True, pre_norm=False), 2, r'task\.encoder\.position_tpl .* post-norm'),
    (recipes.WithSeveralSources(tiny.Translation()), 3, 'tr_atten_tpl is a MultiSourceAttention'),
    (tiny.Bert(classification.Classifier), 2, 'for models that generate text'),
  ],
  ids=['post_norm', 'sources', 'classifier'],
)
def test_other_designs_are_refused(tmp_path, p, fields, message):
  with pytest.raises(errors.NotSupportedError, match=message):
    export.Export(tiny.Build(p, tmp_path, fields), ctranslate2_model.Export, tmp_path / 'out')


@pytest.mark.parametrize('change', [{'activation': 'GELU'}, {'pre_layer_norm': False}], ids=str)
def test_a_later_layer_must_be_like_the_first(tmp_path, change):
  p = tiny.Translation(num_layers=2)
  first = p.Get(f'encoder.{LAYER}')
  second = first.Copy()
  second.tr_fflayer_tpl.Set(**change)
  task = tiny.Build(Changed(p, {f'encoder.{LAYER}': [first, second]}), tmp_path)
  (line,) = ctranslate2_limits.Obstacles(task.Network())
  assert line.startswith(f'task.encoder.{LAYER}[1].tr_fflayer_tpl.{min(change)} is')


class OwnRules(search.Rules):
  pass


def test_the_engine_refuses_a_users_own_rules(tmp_path):
  task = tiny.Build(Changed(tiny.Translation(), {'decode.rules': OwnRules.Params()}), tmp_path)
  with pytest.raises(errors.NotSupportedError, match=r'follow task\.decode\.rules, a OwnRules'):
    ctranslate2_search.Plan(task)
