"""The folders of Sentence Transformers give the vectors of an independent forward pass."""

import json

import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests.tasks.bert import sources
from zoo import model_registry, pretrained
from zoo.core import data, errors
from zoo.core.exporting import hugging_face

TEXTS = ['a dull boy', 'all work and no play makes jack']
BY_MODE = {
  'cls': lambda x, places: x[0],
  'max': lambda x, places: x.max(0),
  'mean': lambda x, places: x.mean(0),
  'mean_sqrt_len_tokens': lambda x, places: x.sum(0) / np.sqrt(len(x)),
  'weightedmean': lambda x, places: np.average(x, 0, places),
  'lasttoken': lambda x, places: x[-1],
}
PROMPTS = {'prompts': {'ask': 'no play ? '}, 'default_prompt_name': 'ask'}


@pytest.fixture
def model(folder):
  """Makes a folder whose config names a head, and returns it with what pools a text in NumPy."""

  def Make(pooling, later=(), **files):
    path, tensors = folder(head='', architectures=['BertForMaskedLM'])
    listed = [{'type': 'sentence_transformers.models.Transformer', 'path': ''}]
    for i, (kind, config, weights) in enumerate([('Pooling', pooling, None), *later], 1):
      listed.append({'type': f'sentence_transformers.models.{kind}', 'path': f'{i}_{kind}'})
      (path / f'{i}_{kind}').mkdir()
      (path / f'{i}_{kind}/config.json').write_text(json.dumps(config))
      if weights:
        safetensors.numpy.save_file(weights, path / f'{i}_{kind}/model.safetensors')
    for name, content in (files | {'modules': listed}).items():
      (path / f'{name}.json').write_text(json.dumps(content))

    def Pooled(text, modes=('mean',), skipped=0):
      ids = [2, *map(sources.VOCAB.index, text.split()), 3]
      hidden = sources.Network('bert', tensors).Hidden(ids, [0] * len(ids))[skipped:]
      return np.hstack([BY_MODE[x](hidden, np.arange(skipped, len(ids)) + 1) for x in modes])

    return path, Pooled

  return Make


def AssertVectors(path, wanted, texts=TEXTS, **options):
  given = [each[0].value for each in zoo.Predictor(path, **options).Predict(texts)]
  np.testing.assert_allclose(given, wanted, atol=2e-5)


def Unit(x):
  return x / np.linalg.norm(x)


@pytest.mark.parametrize(('include_prompt', 'skipped'), [(True, 0), (False, 4)])
def test_every_pooling_mode_in_the_given_order_after_a_prompt(model, include_prompt, skipped):
  modes = list(BY_MODE)[::-1]
  config = {'embedding_dimension': 8, 'pooling_mode': modes, 'include_prompt': include_prompt}
  path, pooled = model(config, config_sentence_transformers=PROMPTS)
  AssertVectors(path, [pooled(f'no play ? {text}', modes, skipped) for text in TEXTS])


def test_the_flags_of_older_files_are_joined_in_a_fixed_order(model):
  flags = {'mean_tokens': True, 'max_tokens': False, 'cls_token': True}
  path, pooled = model(
    {f'pooling_mode_{x}': on for x, on in flags.items()}, [('Normalize', {}, None)]
  )
  wanted = [Unit(pooled(text, ['cls', 'mean'])) for text in TEXTS]
  AssertVectors(path, wanted)
  overrides = f'task.pretrained.source:{path};task.pretrained.keep_head:False'
  p = model_registry.GetParams('bert.finetune.Embedder', 'Train', overrides).task
  assert (p.pooling, p.normalize) == (['first', 'mean'], True)


def test_later_modules_and_truncation_load_and_export(model, tmp_path):
  rng = np.random.default_rng(0)
  w, shortcut = rng.normal(size=(2, 5, 16)).astype(np.float32)
  b, scale, shift = rng.normal(size=(3, 5)).astype(np.float32)
  dense = {'linear.weight': w, 'linear.bias': b, 'residual.weight': shortcut}
  later = [
    ('Normalize', {}, None),
    ('Dense', {'in_features': 16, 'out_features': 5, 'use_residual': True}, dense),
    ('Dropout', {'dropout': 0.5}, None),
    ('LayerNorm', {'dimension': 5}, {'norm.weight': scale, 'norm.bias': shift}),
    ('Normalize', {}, None),
  ]
  path, pooled = model(
    {'pooling_mode': ['mean', 'cls'], 'include_prompt': False},
    later,
    config_sentence_transformers=PROMPTS | {'truncate_dim': 3},
  )

  def Wanted(text):
    x = Unit(pooled(f'no play ? {text}', ['mean', 'cls'], 4))
    x = np.tanh(w @ x + b) + shortcut @ x
    return Unit((x - x.mean()) / np.sqrt(x.var() + 1e-5) * scale + shift)[:3]

  wanted, task = list(map(Wanted, TEXTS)), pretrained.Load(path)
  assert not task.import_report.fresh
  AssertVectors(path, wanted)
  out = tmp_path / 'export'
  hugging_face.Export(task, out, task.codec.SampleInputs(), pretrained.Describe, pretrained.Load)
  AssertVectors(out, wanted)


@pytest.mark.parametrize(
  ('text_config', 'tokenizer_config'),
  [
    ({'max_seq_length': 8}, {'model_max_length': 12}),
    ({'transformer_task': 'feature-extraction'}, {'model_max_length': 8}),
    ({'processing_kwargs': {'text': {'max_length': 8}}}, {}),
  ],
)
def test_the_limit_and_lower_casing_in_each_layout(model, text_config, tokenizer_config):
  path, _ = model(
    {},
    sentence_bert_config=text_config | {'do_lower_case': True},
    tokenizer_config=tokenizer_config | {'do_lower_case': False},
  )
  codec = pretrained.TaskParams(path).codec.Instantiate()
  [[example]] = codec.Encode(
    [data.Record(('ALL Wörk and no play makes jack',))], data.Purpose.PREDICT
  )
  assert [sources.VOCAB[i] for i in example['ids'][1:-1]] == [
    'all',
    '[UNK]',
    'and',
    'no',
    'play',
    'makes',
  ]


def test_a_dense_module_is_fine_tuned_and_its_run_starts_other_tasks(model, tmp_path):
  weights = {'linear.weight': np.eye(4, 8, dtype=np.float32)}
  dense = ('Dense', {'out_features': 4, 'bias': False}, weights)
  path, _ = model({}, [dense], config_sentence_transformers=PROMPTS)
  for split, text in zip(('train', 'dev'), TEXTS, strict=True):
    rows = f'sentence1;sentence2;score\n{text};jack;0,5\nboy;{text};0,1\n'
    (tmp_path / f'{split}.csv').write_text(rows)
  overrides = f'task.pretrained.source:{path};train.max_steps:2'
  run = zoo.Train(
    'bert.finetune.Embedder', tmp_path / 'run', overrides=overrides, data_dir=tmp_path
  )
  assert abs(run.scores['pearson']) == pytest.approx(1)

  def Start(key):
    overrides = f'task.pretrained.source:{run.logdir};task.pretrained.keep_head:False'
    p = model_registry.GetParams(key, 'Train', overrides).task
    return p.pretrained.Instantiate().Load(p)

  task, report = Start('bert.finetune.Embedder')
  assert task.codec.prompt == 'no play ? ' and not report.fresh
  assert (task.vars.after_pooling[0].proj.w.numpy() != weights['linear.weight'].T).any()
  assert sorted(Start('bert.finetune.Tagger')[1].fresh) == ['head.proj.b', 'head.proj.w']


def test_legacy_reading_has_no_prompt(model):
  path, pooled = model({}, config_sentence_transformers=PROMPTS)
  AssertVectors(path, list(map(pooled, TEXTS)), overrides='task.codec.legacy_reading:True')


@pytest.mark.parametrize(
  ('pooling', 'later', 'files', 'cause'),
  [
    ({'pooling_mode': 'median'}, [], {}, 'median'),
    ({'temperature': 2}, [], {}, 'temperature'),
    ({}, [('LSTM', {}, None)], {}, 'LSTM'),
    ({}, [('Dense', {'out_features': 2, 'activation_function': 'my.Own'}, None)], {}, 'my.Own'),
    ({}, [('Dense', {'out_features': 2}, None)], {}, '2_Dense/model.safetensors'),
    ({}, [('Normalize', {'module_input_name': 'token_embeddings'}, None)], {}, 'input_name'),
    ({}, [], {'sentence_bert_config': {'transformer_task': 'fill-mask'}}, 'fill-mask'),
    ({}, [], {'config_sentence_transformers': {'default_prompt_name': 'ask'}}, "'ask'"),
    ({}, [], {'config_sentence_transformers': {'model_type': 'SparseEncoder'}}, 'SparseEncoder'),
  ],
)
def test_what_is_not_implemented_is_named(model, pooling, later, files, cause):
  with pytest.raises(errors.NotSupportedError, match=cause):
    pretrained.Load(model(pooling, later, **files)[0])
