"""BART and Marian against what Transformers computed, and the files that are refused."""

import json
import logging

import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests.tasks.bart import running, sources
from zoo import pretrained
from zoo.core import data, errors, search

GENERATION, TOKENIZER = 'generation_config.json', 'tokenizer_config.json'
QUICK = {('bart', 'beam_all'), ('bart', 'beam_early'), ('marian', 'greedy_all')}
SEARCHES = [
  pytest.param(design, name, marks=[] if (design, name) in QUICK else pytest.mark.slow)
  for design in ('bart', 'marian')
  for name in sources.Recorded(design)['searches']
]


@pytest.fixture
def bart(tmp_path):
  return sources.Write('bart', tmp_path)


@pytest.fixture
def marian(tmp_path):
  return sources.Write('marian', tmp_path)


def _Rewrite(folder, change):
  path = folder / 'model.safetensors'
  safetensors.numpy.save_file(change(safetensors.numpy.load_file(path)), path)
  return folder


@pytest.mark.parametrize('design', sources.DESIGNS)
def test_ids_and_logits_are_those_of_transformers(tmp_path, design):
  task, record = pretrained.Load(sources.Write(design, tmp_path)), sources.Recorded(design)
  source = running.Batch(task, zip(sources.TEXTS + sources.ODD_TEXTS)).src
  rows = zip(source.ids, source.paddings, strict=True)
  assert [ids[paddings == 0].tolist() for ids, paddings in rows] == record['source_ids']
  np.testing.assert_allclose(running.Logits(task)[sources.LOGITS_KEPT], record['logits'], atol=1e-4)


@pytest.mark.parametrize(('design', 'name'), SEARCHES)
def test_outputs_are_those_of_transformers(tmp_path, design, name):
  wanted = sources.Recorded(design)['searches'][name]
  found = running.Outputs(sources.Write(design, tmp_path), wanted['settings'])
  assert found == (wanted['ids'], wanted['texts'])


def test_the_config_sets_the_search_only_if_there_is_no_generation_config(bart):
  sources.Change(bart, 'config.json', num_beams=5, min_length=4, max_length=9)
  decode = pretrained.TaskParams(sources.Change(bart, 'config.json', forced_bos_token_id=0)).decode
  assert (decode.search.beam_size, decode.max_new_tokens) == (5, 8)
  assert (decode.rules.min_length, decode.rules.forced_prefix) == (3, [0])
  decode = pretrained.TaskParams(sources.Change(bart, GENERATION, do_sample=True, top_p=0.5)).decode
  assert decode.search == search.Sampling.Params().Set(top_k=50, top_p=0.5)
  assert (decode.rules, decode.max_new_tokens) == (search.Rules.Params(), 256)


def test_settings_for_speed_alone_are_passed_over(bart):
  sources.Change(bart, GENERATION, num_beams=3, max_cache_len=64, compile_config={'mode': 'x'})
  assert pretrained.TaskParams(bart).decode.search.beam_size == 3


def test_the_users_options_win_and_leave_the_rest(bart):
  sources.Change(bart, GENERATION, num_beams=4, length_penalty=2.0, max_length=9, min_length=4)
  decode = zoo.Predictor(bart, beam_size=2, max_new_tokens=30).task.params.decode
  assert (decode.search.beam_size, decode.max_new_tokens) == (2, 30)
  assert (decode.search.length_penalty, decode.rules.min_length) == (2.0, 3)
  own = pretrained.TaskParams(bart, 'task.pretrained.use_generation_config:False').decode
  assert (own.search.length_penalty, own.rules.min_length) == (1.0, 0)


def test_lengths_stay_within_the_table_of_positions(bart):
  task = pretrained.Load(bart, 'task.decode.max_new_tokens:500')
  assert task.MaxLengths(running.Batch(task, [['a']])).numpy().tolist() == [64]
  records = [data.Record(('a', 'b' * 63))]
  assert isinstance(task.codec.Encode(records, data.Purpose.TRAIN)[0], data.Dropped)
  with pytest.raises(errors.BadValueError, match='only 64 positions.*cut_sources'):
    pretrained.Load(bart, 'task.codec.max_tokens:65')


def test_a_body_with_no_head_has_a_bias_of_zeros(bart):
  def Body(tensors):
    return {name[6:]: x for name, x in tensors.items() if name.startswith('model.')}

  whole = pretrained.Load(bart)
  whole.vars.model.softmax.softmax.bias_0.assign(np.zeros(whole.params.vocab_size))
  sources.Change(_Rewrite(bart, Body), 'config.json', architectures=['BartModel'])
  np.testing.assert_array_equal(running.Logits(pretrained.Load(bart)), running.Logits(whole))


def test_a_mask_token_with_no_row_is_plain_text(bart):
  rows = sources.Recorded('bart')['files']['config.json']['vocab_size']
  p = pretrained.TaskParams(sources.Change(bart, 'config.json', vocab_size=rows - 1))
  tokenizer = p.codec.tokenizer.Instantiate()
  assert tokenizer.vocab_size == rows - 1
  assert tokenizer.Decode(tokenizer.Encode(['a <mask>'])[0]) == 'a <mask>'


def test_bart_may_add_a_prefix_space(bart):
  p = pretrained.TaskParams(sources.Change(bart, TOKENIZER, add_prefix_space=True))
  tokenizer = p.codec.tokenizer.Instantiate()
  assert [tokenizer.pieces[i] for i in tokenizer.Encode(['the'])[0]] == ['Ġthe']


def test_marian_may_clean_up_spaces(marian):
  p = pretrained.TaskParams(sources.Change(marian, TOKENIZER, clean_up_tokenization_spaces=True))
  tokenizer = p.codec.Instantiate().target_tokenizer
  assert tokenizer.Decode(tokenizer.Encode(['un mur !'])[0]) == 'un mur!'


def test_an_unknown_language_tag_is_warned_of(marian, caplog):
  with caplog.at_level(logging.WARNING):
    zoo.Predictor(marian, max_new_tokens=1)(['>>fra<< a', '>>xyz<< a'])
  assert 'vocab.json: 1 (first: >>xyz<<)' in caplog.text


def test_an_old_marian_with_copies_and_saved_sinusoids_loads(marian):
  angles = np.arange(64)[:, None] / 10_000 ** (np.arange(8) / 8)
  sinusoids = np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float16)
  name = 'model.encoder.embed_positions.weight'
  _Rewrite(marian, lambda x: x | {name: sinusoids, 'lm_head.weight': x['model.shared.weight']})
  old = {'static_position_embeddings': True, 'normalize_embedding': False, 'add_bias_logits': False}
  sources.Change(marian, 'config.json', **old)
  assert pretrained.Load(marian).import_report.ignored == ['lm_head.weight', name]
  with pytest.raises(errors.NotSupportedError, match="does not hold Marian's sinusoids"):
    pretrained.Load(_Rewrite(marian, lambda x: x | {name: sinusoids[::-1].copy()}))


def test_a_tied_head_that_differs_is_refused(bart):
  _Rewrite(bart, lambda x: x | {'lm_head.weight': x['model.shared.weight'] + 1})
  with pytest.raises(errors.BadValueError, match='ties lm_head.weight.*tie_word_embeddings'):
    pretrained.Load(bart)


@pytest.mark.parametrize(
  ('name', 'changes'),
  [
    ('config.json', {'architectures': ['BartForSequenceClassification']}),
    ('config.json', {'normalize_before': True, 'quantization_config': {}, 'novelty': 1}),
    ('config.json', {'activation_function': 'mish', 'd_model': '16', 'dropout': 1}),
    ('config.json', {'encoder_attention_heads': 3}),
    ('config.json', {'eos_token_id': 7, 'decoder_start_token_id': 9999}),
    (GENERATION, {'early_stopping': 'never', 'num_beam_groups': 2, 'sequence_bias': [[[1], 2]]}),
    (GENERATION, {'do_sample': True, 'num_beams': 2, 'typical_p': 0.5}),
    (GENERATION, {'bad_words_ids': [[9999]], 'forced_eos_token_id': 5, 'max_length': 1}),
    (GENERATION, {'bad_words_ids': 3, 'decoder_start_token_id': 0, 'suppress_tokens': 'a'}),
    (GENERATION, {'repetition_penalty': -1}),
    (TOKENIZER, {'tokenizer_class': 'BertTokenizer', 'do_lower_case': True, 'eos_token': '<e>'}),
    (TOKENIZER, {'additional_special_tokens': ['<new>'], 'truncation_side': 'left'}),
    (TOKENIZER, {'added_tokens_decoder': {'0': {'content': '<s>', 'lstrip': True}}}),
  ],
)
def test_each_key_that_cannot_be_followed_is_named(bart, name, changes):
  with pytest.raises(errors.UserError) as caught:
    pretrained.Load(sources.Change(bart, name, **changes))
  assert [key for key in changes.keys() - {'do_sample'} if key not in str(caught.value)] == []


@pytest.mark.parametrize(
  ('design', 'name'),
  [('bart', 'tokenizer.json'), ('marian', 'target.spm'), ('marian_separate', 'target_vocab.json')],
)
def test_a_damaged_or_missing_file_is_named(tmp_path, design, name):
  (sources.Write(design, tmp_path) / name).write_text(json.dumps([1]))
  with pytest.raises(errors.UserError, match=name):
    zoo.Predictor(tmp_path, max_new_tokens=2, overrides='task.decode.rules.min_length:2')('a')
  (tmp_path / name).unlink()
  with pytest.raises(errors.NotFoundError, match=f'has no {name}'):
    pretrained.Load(tmp_path)


@pytest.mark.slow
def test_the_released_summarizer_has_the_registered_shape_and_its_own_search():
  registered = zoo.model_registry.GetClass('bart.pretrained.BartLargeCnn')().Task()
  p = pretrained.TaskParams(registered.pretrained.source)
  assert (p.encoder, p.decoder, p.vocab_size) == (registered.encoder, registered.decoder, 50264)
  assert (p.decode.search.beam_size, p.decode.rules.min_length) == (4, 55)
  with pytest.raises(errors.NotSupportedError, match='BartForSequenceClassification'):
    pretrained.TaskParams('facebook/bart-large-mnli')
