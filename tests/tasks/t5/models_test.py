"""The registered models, through the command line."""

import json
import math
import shutil

import numpy as np
import pytest

import zoo
from tests.tasks.t5 import checkpoints
from zoo import model_registry, pretrained
from zoo.core import base_layer, errors, test_utils
from zoo.core.checkpoints import bundle
from zoo.t5 import span_corruption
from zoo.tasks.t5 import recipes


@pytest.fixture
def source(tmp_path):
  folder = checkpoints.WriteMesh(tmp_path / 'source', checkpoints.MeshWeights(gated=True))
  checkpoints.WriteVocabulary(folder)
  return folder


@pytest.fixture
def pairs(tmp_path):
  for split, texts in (('train', checkpoints.SENTENCES), ('dev', checkpoints.SENTENCES[::5])):
    (tmp_path / f'{split}.src').write_text('\n'.join(texts))
    (tmp_path / f'{split}.tgt').write_text('the dog\n' * len(texts))
  return tmp_path


# The first three are the sizes of the released files, and the others are rounded.
@pytest.mark.parametrize(
  'name, count, tolerance',
  [
    ('T5Small', 60_506_624, 0),
    ('FlanT5Small', 76_961_152, 0),
    ('FlanT5Base', 247_577_856, 0),
    ('T5_11B', 11e9, 0.03),
    ('FlanT5Xxl', 11e9, 0.03),
  ],
)
def test_a_registered_model_has_its_shape_without_its_source(name, count, tolerance):
  variables = base_layer.Outline(model_registry.GetClass(f't5.pretrained.{name}')().Task()).vars
  assert sum(math.prod(each.shape) for each in variables.Flatten()) == pytest.approx(
    count, rel=tolerance, abs=0
  )


def test_configuring_changes_the_shape_and_nothing_else(source):
  p = model_registry.GetClass('t5.finetune.T5SmallLora')().Task()
  p.encoder.stack.Set(dropout_prob=0.3, recompute=True)
  p.pretrained.Set(source=str(source)).Instantiate().Configure(p)
  assert recipes.Shape.Of(p) == recipes.Shape.Of(pretrained.TaskParams(source))
  assert (p.encoder.stack.dropout_prob, p.encoder.stack.recompute, p.lora.rank) == (0.3, True, 8)


def test_predicting_needs_no_logdir_and_is_greedy(source, tmp_path, run_trainer, monkeypatch):
  monkeypatch.chdir(tmp_path)
  (tmp_path / 'in').write_text('the cat sits\n')
  printed = run_trainer(
    '--model=t5.pretrained.FlanT5Xl',
    '--mode=predict',
    '--input=in',
    '--max_new_tokens=6',
    '--model_params_override=task.pretrained.source:source',
  )
  tokenizer = pretrained.Load(source).codec.source_tokenizer
  ids, output = [*tokenizer.Encode(['the cat sits'])[0], 1], []
  while len(output) < 6 and 1 not in output:
    logits = checkpoints.NumpyLogits(checkpoints.MeshWeights(gated=True), ids, [*output, 0])
    output.append(logits[-1].argmax())
  assert printed.out.strip() == ' '.join(tokenizer.Decode(output).split()) != ''
  assert not (tmp_path / 'runs').exists()


def test_a_source_without_a_tokenizer_loads_but_none_is_made_up(source, pairs):
  (source / 'spiece.model').unlink()
  with pytest.raises(errors.NotFoundError, match='spiece.model.*task.codec.tokenizer.path'):
    zoo.Predictor(source)('the dog')
  with pytest.raises(errors.NotFoundError, match='spiece.model.*task.codec.tokenizer.path'):
    overrides = {'task.pretrained.source': str(source)}
    zoo.Train('t5.finetune.T5Small', pairs / 'run', overrides=overrides, data_dir=pairs)


@pytest.mark.slow
def test_a_fine_tuned_logdir_needs_its_source_no_more(source, pairs):
  overrides = {
    'task.pretrained.source': str(source),
    'task.codec.prefix': 'here',
    'task.decode.max_new_tokens': 8,
    'train.learning_rate': 0.05,
    'train.max_steps': 30,
  }
  result = zoo.Train('t5.finetune.T5Small', pairs / 'run', overrides=overrides, data_dir=pairs)
  assert result.scores['exact_match'] == 1
  shutil.rmtree(source)
  assert zoo.Predictor(pairs / 'run')('the cat runs') == 'the dog'


@pytest.mark.slow
def test_a_lora_run_keeps_only_adapters_merges_them_and_checks_its_source(
  source, pairs, monkeypatch
):
  monkeypatch.chdir(pairs)
  overrides = (
    'task.pretrained.source:source;task.decode.max_new_tokens:2;train.learning_rate:0.1;'
    'train.max_steps:10'
  )
  result = zoo.Train('t5.finetune.T5SmallLora', pairs / 'run', overrides=overrides, data_dir=pairs)
  saved = bundle.Reader(pairs / 'run/train/ckpt-00000010').shapes
  assert {name.split('/')[1] for name in saved if '/var' in name} == {'lora'}
  monkeypatch.chdir(source)
  dev = [(text, 'the dog') for text in checkpoints.SENTENCES[::5]]
  merged, untrained = zoo.Predictor(pairs / 'run'), zoo.Predictor(source)
  length = len(merged.task.codec.target_tokenizer.Encode(['the dog'])[0]) + 1
  after, before = (-np.mean(each.Score(dev)) / length for each in (merged, untrained))
  assert after == pytest.approx(result.scores['log_pplx'], abs=1e-5) and after < before - 0.5
  others = {name: value + 1 for name, value in checkpoints.MeshWeights(gated=True).items()}
  checkpoints.WriteMesh(source, others)
  with pytest.raises(errors.BadValueError, match='trained over other frozen weights'):
    zoo.Predictor(pairs / 'run')


class _Tiny(span_corruption.T5Tiny):
  SHAPE = recipes.Version11(
    model_dim=32, hidden_dim=32, num_heads=2, dim_per_head=8, num_layers=1, vocab_size=140
  )
  WINDOW = 16
  BATCH_SIZE = 8


@pytest.mark.slow
def test_span_corruption_learns_from_raw_text(tmp_path):
  rng = np.random.default_rng(0)
  for split, count in (('train', 400), ('dev', 40)):
    (tmp_path / f'{split}.txt').write_text('\n'.join(rng.choice(checkpoints.SENTENCES, count)))
  overrides = 'train.max_steps:100;train.summary_interval_steps:5'
  result = zoo.Train(_Tiny, tmp_path / 'run', overrides=overrides, data_dir=tmp_path)
  first = json.loads((tmp_path / 'run/train/metrics.jsonl').read_text().splitlines()[0])
  assert result.scores['log_pplx'] < first['loss'] / 2
  assert zoo.Predictor(tmp_path / 'run')('the dog <extra_id_0>').startswith('<extra_id_0>')


@pytest.mark.slow
def test_pretraining_goes_on_from_a_source(tmp_path):
  folder = checkpoints.WriteMesh(tmp_path, checkpoints.MeshWeights(vocab_size=136))
  checkpoints.WriteVocabulary(folder)
  overrides = {'task.pretrained.source': str(folder)}
  assert test_utils.CheckModel(span_corruption.T5SmallContinued, overrides)['log_pplx'] > 0
