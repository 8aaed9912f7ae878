"""Whisper against values that Transformers gave, and what its importer refuses."""

import json

import numpy as np
import pytest

from tests.tasks.asr import hub_sources as sources
from zoo import _options, pretrained
from zoo._commands import teaching
from zoo.core import data, errors
from zoo.core.codec_task.engine import Engine
from zoo.core.graph import step_context


def _Batch(task, purpose, texts=sources.TEXTS):
  pairs = zip(sources.Sounds(), texts, strict=True)
  fields = 2 if purpose is data.Purpose.PREDICT else 3
  records = [data.Record((sound, sources.RATE, text)[:fields]) for sound, text in pairs]
  return task.codec.Collate([example for (example,) in task.codec.Encode(records, purpose)], None)


@pytest.fixture
def source(tmp_path):
  return sources.Write('whisper', tmp_path)


@pytest.mark.parametrize('design', sources.WHISPERS)
def test_a_padded_batch_has_the_logits_of_transformers(tmp_path, design):
  task = pretrained.Load(sources.Write(design, tmp_path), 'task.language:en')
  batch = _Batch(task, data.Purpose.EVAL)
  with step_context.Evaluating(task.clock):
    logits = task.ComputePredictions(task.theta, batch).logits.numpy()
  rows = zip(logits, batch.tgt.paddings, sources.Recorded(design)['logits'], strict=True)
  for ours, paddings, theirs in rows:
    np.testing.assert_allclose(ours[paddings == 0][sources.LOGITS_KEPT], theirs, atol=1e-3)


@pytest.mark.parametrize(
  'design, search',
  [
    *(('whisper', name) for name in sources.SEARCHES),
    ('whisper_english', 'detected'),
    pytest.param('whisper_english', 'timestamps', marks=pytest.mark.slow),
  ],
)
def test_a_search_has_the_prompt_and_the_tokens_of_transformers(tmp_path, design, search):
  options = _options.DecodingOverrides(sources.SEARCHES[search])
  overrides = {each.key: each.value for each in options} | {'task.decode.max_new_tokens': 12}
  task = pretrained.Load(
    sources.Write(design, tmp_path), ';'.join(f'{key}:{x}' for key, x in overrides.items())
  )
  with step_context.Evaluating(task.clock):
    problem = task._RuledProblem(task.theta, _Batch(task, data.Purpose.PREDICT))
    found = np.concatenate([problem.context, task.search.Run(problem).ids[:, 0]], axis=1)
  assert found.tolist() == sources.Recorded(design)['searches'][search]


def test_a_transcript_that_spells_a_special_token_is_plain_text(source):
  tokenizer = pretrained.TaskParams(source).codec.tokenizer.Instantiate()
  [ids] = tokenizer.Encode(['é <|endoftext|>'])
  assert max(ids) < tokenizer.special.eos
  assert tokenizer.Decode(ids) == 'é <|endoftext|>'
  assert b''.join(tokenizer.TextBytes()[i] for i in ids) == ' é <|endoftext|>'.encode()


def test_what_exceeds_the_window_or_the_decoder_is_dropped_to_train_and_counts_to_evaluate(source):
  codec = pretrained.TaskParams(source).codec.Instantiate()
  second = np.zeros(sources.RATE, np.float32)
  records = [
    data.Record((np.tile(second, 3), sources.RATE, 'long')),
    data.Record((second, sources.RATE, 'x' * 20)),
    data.Record((second, sources.RATE, '')),
  ]
  too_long, too_wordy, [silent] = codec.Encode(records, data.Purpose.TRAIN)
  assert (too_long.reason, too_wordy.reason) == (
    'longer than 2 seconds',
    'transcribed in more than 20 tokens',
  )
  assert not silent['labels']
  batch = codec.Collate([example for (example,) in codec.Encode(records, data.Purpose.EVAL)], None)
  assert batch.lengths.tolist() == [0, sources.RATE, sources.RATE]
  assert batch.tgt.ids.shape == (3, 21)
  assert list(batch.reference) == ['long', 'x' * 20, '']


@pytest.mark.parametrize(
  'settings, language, translate',
  [
    ({'language': '<|de|>', 'task': 'translate'}, 'de', True),
    ({'language': 'English'}, 'en', False),
    ({'forced_decoder_ids': [[1, 260], [2, 261], [3, 266]]}, 'fr', True),
    ({'forced_decoder_ids': [[1, None], [2, 262]]}, '', False),
  ],
)
def test_the_source_may_choose_the_language_and_the_task(source, settings, language, translate):
  p = pretrained.TaskParams(sources.Change(source, 'generation_config.json', **settings))
  assert (p.language, p.translate) == (language, translate)


def test_what_a_recipe_chooses_is_not_undone_by_the_source(source):
  p = pretrained.TaskParams(source).Set(language='de', translate=True)
  p.decode.timestamps = True
  p.pretrained.Instantiate().Configure(p)
  assert (p.language, p.translate, p.decode.timestamps) == ('de', True, True)


@pytest.mark.parametrize(
  'name, key, value',
  [
    ('config.json', 'scale_embedding', True),
    ('config.json', 'something_new', 1),
    ('config.json', 'encoder_attention_heads', 3),
    ('config.json', 'decoder_start_token_id', 5),
    ('generation_config.json', 'condition_on_prev_tokens', True),
    ('generation_config.json', 'no_speech_threshold', 0.6),
    ('generation_config.json', 'language', 'klingon'),
    ('generation_config.json', 'forced_decoder_ids', [[1, 7]]),
    ('generation_config.json', 'lang_to_id', {'<|en|>': 3}),
    ('tokenizer_config.json', 'add_prefix_space', True),
  ],
)
def test_a_setting_that_cannot_be_followed_is_refused_by_name(source, name, key, value):
  with pytest.raises(errors.NotSupportedError, match=key):
    pretrained.TaskParams(sources.Change(source, name, **{key: value}))


@pytest.mark.parametrize('key, value', [('dither', 0.1), ('feature_size', 80), ('hop_length', 80)])
def test_features_that_do_not_suit_the_model_are_refused(source, key, value):
  given = sources.Recorded('whisper')['files']['processor_config.json']['feature_extractor']
  sources.Change(source, 'processor_config.json', feature_extractor=given | {key: value})
  with pytest.raises(errors.NotSupportedError, match='chunk_length' if 'hop' in key else key):
    pretrained.TaskParams(source)


@pytest.mark.parametrize(
  'design, overrides, message',
  [
    ('whisper', 'task.language:german', 'has these codes: de en fr'),
    ('whisper', 'task.codec.max_seconds:3', 'at most 2 s'),
    ('whisper', 'task.decode.n_best:1', 'one transcript'),
    ('whisper', 'task.decode.rules:WhisperRules', 'own class of rules'),
    ('whisper_english', 'task.translate:True', 'knows only English'),
  ],
)
def test_an_option_that_the_model_lacks_is_refused(tmp_path, design, overrides, message):
  with pytest.raises(errors.UserError, match=message):
    pretrained.Load(sources.Write(design, tmp_path), overrides)


@pytest.mark.slow
def test_a_teacher_answers_anew_in_another_language(source, tmp_path):
  paths = sources.WriteCorpus(tmp_path / 'data')
  (tmp_path / 'list').write_text('\n'.join(paths))
  seen = []
  for language in ('de', 'fr'):
    teacher = Engine(pretrained.Load(source, f'task.language:{language}'))
    teaching._WriteAnswers(teacher, tmp_path / 'list', tmp_path / 'answers.jsonl')
    rows = map(json.loads, (tmp_path / 'answers.jsonl').read_bytes().splitlines())
    seen.append([row['answer'] for row in rows])
  assert (
    seen[0] != seen[1] == [x[0].text for x in teacher.Predict([data.Record((x,)) for x in paths])]
  )
