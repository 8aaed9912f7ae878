"""Fine-tuning BART and Marian, and exporting them."""

import functools
import json
import shutil

import ctranslate2
import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests.tasks.bart import running, sources
from zoo import pretrained
from zoo.core import errors
from zoo.core.exporting import (
  ctranslate2_model,
  ctranslate2_search,
  export,
  hugging_face,
  saved_model,
)

HUGGING_FACE = functools.partial(
  hugging_face.Export, describe=pretrained.Describe, load=pretrained.Load
)


def _Source(design, folder, search='beam_all'):
  settings = sources.Recorded(design)['searches'][search]['settings']
  return sources.Change(sources.Write(design, folder), 'generation_config.json', **settings)


@pytest.mark.parametrize(
  'design',
  [pytest.param(x, marks=pytest.mark.slow) if 'untied' in x else x for x in sources.DESIGNS],
)
def test_hugging_face_gets_back_what_it_gave(tmp_path, design):
  source, out = _Source(design, tmp_path / 'source'), tmp_path / 'out'
  task = pretrained.Load(source)
  export.Export(task, HUGGING_FACE, out)
  given, written = (safetensors.numpy.load_file(x / 'model.safetensors') for x in (source, out))
  assert given.keys() - written.keys() <= {'model.shared.weight'}
  for name in written.keys() - ({'model.shared.weight'} if 'untied' in design else set()):
    np.testing.assert_array_equal(written[name], given[name])
  assert pretrained.TaskParams(out).decode == task.params.decode


def test_an_export_says_what_transformers_cannot_hold(tmp_path):
  source = _Source('bart', tmp_path)
  task = pretrained.Load(source, 'task.decode.rules.forced_prefix:[5,6]')
  assert 'task.decode.rules.forced_prefix' in pretrained.Describe(task).notes[0]
  key = 'task.decoder.stack.transformer_layer_params_tpl.tr_fflayer_tpl.pre_layer_norm'
  with pytest.raises(errors.NotSupportedError, match=f'{key} is True, but must be False'):
    pretrained.Describe(pretrained.Load(source, {key: True}))


@pytest.mark.parametrize('design', ['bart', 'marian_separate'])
@pytest.mark.parametrize('search', ['greedy_forced', 'greedy_bad_words'])
def test_ctranslate2_gives_transformers_text_with_the_options_it_is_told(tmp_path, design, search):
  task, out = pretrained.Load(_Source(design, tmp_path / 'source', search)), tmp_path / 'out'
  agreement, note = export.Export(task, ctranslate2_model.Export, out)
  assert '4 of 4' in agreement
  assert 'translate_batch: beam_size=1' in note
  options = ctranslate2_search.Options(task.params.decode, task.Network())
  engine, texts = ctranslate2.Translator(str(out)), []
  source, target = task.codec.source_tokenizer, task.codec.target_tokenizer
  for ids in source.Encode(sources.TEXTS):
    (result,) = engine.translate_batch([[source.pieces[i] for i in ids]], **options)
    texts.append(target.Decode([target.pieces.index(each) for each in result.hypotheses[0]]))
  assert texts == sources.Recorded(design)['searches'][search]['texts']


@pytest.mark.slow
@pytest.mark.parametrize('design', ['bart', 'marian'])
def test_a_saved_model_takes_ids(tmp_path, design):
  task = pretrained.Load(_Source(design, tmp_path / 'source'))
  note, agreement = export.Export(task, saved_model.Export, tmp_path / 'out')
  assert 'takes ids or other arrays, not text' in note
  assert 'within 0.0e+00' in agreement
  assert len(list((tmp_path / 'out/assets.extra').iterdir())) == (1 if design == 'bart' else 4)


@pytest.mark.slow
@pytest.mark.parametrize('key', ['BartLargeCnn', 'BartLargeCnnLora', 'OpusMt', 'OpusMtLora'])
def test_fine_tuning_learns_and_a_whole_run_needs_no_source(tmp_path, key):
  source = _Source('bart' if 'Bart' in key else 'marian', tmp_path / 'source', 'greedy_plain')
  pairs = list(zip(sources.ENGLISH, sources.FRENCH, strict=True))
  before = sum(zoo.Predictor(source).Score(pairs))
  result = running.FineTune(f'bart.finetune.{key}', source, tmp_path)
  assert ('rougeL' in result.scores) == ('Bart' in key)
  if 'Lora' not in key:
    shutil.rmtree(source)
  tuned = zoo.Predictor(tmp_path / 'run')
  assert sum(tuned.Score(pairs)) > before + 20
  export.Export(tuned.task, HUGGING_FACE, tmp_path / 'out')
  assert zoo.Predictor(tmp_path / 'out')(sources.TEXTS) == tuned(sources.TEXTS)
  assert json.loads((tmp_path / 'out/generation_config.json').read_bytes())['max_length'] == 14


def test_the_translators_ask_for_a_source(run_trainer, tmp_path):
  printed = run_trainer('--model=bart.finetune.OpusMt', f'--logdir={tmp_path}', status=1)
  assert 'task.pretrained.source must be set' in printed.err
