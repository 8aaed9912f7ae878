"""Other programs' checkpoints give the numbers of an independent forward pass."""

import json
import pathlib

import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
import tokenizers

import zoo
from benchmarks.reference import bert_compare
from tests.tasks.bert import sources
from zoo import model_registry, pretrained
from zoo.core import data, errors
from zoo.core.graph import step_context
from zoo.core.importing import rules
from zoo.tasks.bert.importer import Importer

IDS = [[2, 5, 6, 3, 9, 14, 15, 3], [2, 11, 3, 4, 3]]
SEGMENTS = [[0, 0, 0, 0, 1, 1, 1, 1], [0, 0, 0, 1, 1]]
RECORDED = json.loads((pathlib.Path(__file__).parent / 'transformers_logits.json').read_bytes())


def Predictions(task, ids=IDS):
  batch = data.Pad(ids)
  batch.segment_ids = data.Pad(SEGMENTS).ids
  with step_context.Open(do_eval=True):
    return task.ComputePredictions(task.theta, batch.Transform(tf.constant))


def AssertMatches(logits, network, head, ids=IDS, atol=1e-4):
  for given, row, segments in zip(logits.numpy(), ids, SEGMENTS, strict=True):
    wanted = network.Logits(head, row, segments)
    np.testing.assert_allclose(given[: len(wanted)], wanted, atol=atol)


def Start(key, source, more=''):
  """A registered model's task and report, from another source."""
  p = model_registry.GetParams(key, 'Train', f'task.pretrained.source:{source};{more}').task
  return p.pretrained.Instantiate().Load(p)


@pytest.mark.parametrize('kind', ['bert', 'distilbert', 'roberta', 'mpnet'])
@pytest.mark.parametrize(
  'head', ['MaskedLM', 'SequenceClassification', 'TokenClassification', 'QuestionAnswering']
)
def test_hugging_face_model_matches_numpy_and_its_rules_run_backwards(folder, kind, head):
  path, tensors = folder(kind, head)
  task = pretrained.Load(path)
  assert not task.import_report.fresh and not task.import_report.ignored
  AssertMatches(Predictions(task).logits, sources.Network(kind, dict(tensors)), head)
  layout = task.params.pretrained.Instantiate().LayoutFor(task)
  back = rules.Backwards(layout.rules, lambda target: task.vars.GetItem(target).numpy())
  np.testing.assert_equal(back, tensors)


def test_approximate_gelu_and_mixed_precision(folder):
  path, tensors = folder(hidden_act='gelu_new')
  network = sources.Network('bert', tensors, activation=sources.GeluByTanh)
  AssertMatches(Predictions(pretrained.Load(path)).logits, network, 'MaskedLM', atol=1e-5)
  logits = Predictions(pretrained.Load(path, 'task.fprop_dtype:bfloat16')).logits
  assert logits.dtype == tf.float32
  AssertMatches(logits, network, 'MaskedLM', atol=0.15)


def test_old_names_of_norms_and_buffers_are_understood(folder):
  path, tensors = folder()
  old = {
    name.replace('Norm.weight', 'Norm.gamma').replace('Norm.bias', 'Norm.beta'): value
    for name, value in tensors.items()
  }
  old['bert.embeddings.position_ids'] = np.arange(16)
  safetensors.numpy.save_file(old, path / 'model.safetensors')
  task = pretrained.Load(path)
  assert task.import_report.ignored == ['bert.embeddings.position_ids']
  AssertMatches(Predictions(task).logits, sources.Network('bert', tensors), 'MaskedLM')


def AssertGoogleFolderLoads(path, layers, heads):
  reader = tf.train.load_checkpoint(str(path / 'bert_model.ckpt'))
  tensors = {}
  for name in reader.get_variable_to_shape_map():
    value, name = reader.get_tensor(name), name.replace('/', '.').replace('layer_', 'layer.')
    owner, _, last = name.rpartition('.')
    if last in ('kernel', 'gamma', 'output_weights'):
      tensors[f'{owner}.weight'] = value.T if last == 'kernel' else value
    elif last in ('bias', 'beta', 'output_bias'):
      tensors[f'{owner}.bias'] = value
    elif last.endswith('embeddings'):
      tensors[f'{name}.weight'] = value
  task = pretrained.Load(path)
  assert not task.import_report.fresh and len(task.import_report.mapped) == len(tensors)
  assert all(name.endswith(('adam_m', 'adam_v')) for name in task.import_report.ignored)
  network = sources.Network('bert', tensors, layers, heads, sources.GeluByTanh)
  ids = [[min(i, 14) for i in row] for row in IDS]
  predictions = Predictions(task, ids)
  AssertMatches(predictions.logits, network, 'MaskedLM', ids, atol=1e-5)
  pooled = np.tanh(network.Dense('bert.pooler.dense', network.Hidden(ids[1], SEGMENTS[1])[0]))
  wanted = network.Dense('cls.seq_relationship', pooled)
  np.testing.assert_allclose(predictions.pair_logits[1], wanted, atol=1e-6)


def test_googles_release_loads_whole_and_matches_numpy(shared):
  AssertGoogleFolderLoads(shared / 'reference/bert_tf1', layers=2, heads=4)


def test_a_checkpoint_with_googles_names_matches_numpy(folder):
  path, tensors = folder()
  network = sources.Network('bert', tensors)
  network.Dense('cls.seq_relationship', network.Dense('bert.pooler.dense', np.ones(sources.DIM)), 2)
  renames = [
    ('embeddings.weight', 'embeddings'),
    ('Norm.weight', 'Norm.gamma'),
    ('Norm.bias', 'Norm.beta'),
    ('relationship.weight', 'relationship.output_weights'),
    ('relationship.bias', 'relationship.output_bias'),
    ('predictions.bias', 'predictions.output_bias'),
    ('.weight', '.kernel'),
    ('layer.', 'layer_'),
    ('.', '/'),
  ]
  saved = {'bert/pooler/dense/bias/adam_m': np.zeros(sources.DIM, np.float32)}
  for name, value in tensors.items():
    for old, new in renames:
      name = name.replace(old, new)
    saved[name] = value.T if name.endswith('kernel') else value
  tf.raw_ops.SaveV2(
    prefix=str(path / 'bert_model.ckpt'),
    tensor_names=list(saved),
    shape_and_slices=[''] * len(saved),
    tensors=list(map(tf.constant, saved.values())),
  )
  (path / 'model.safetensors').unlink()
  (path / 'config.json').rename(path / 'bert_config.json')
  AssertGoogleFolderLoads(path, layers=1, heads=sources.HEADS)


def test_another_tasks_head_is_left_out_and_dropout_is_left_alone(folder):
  path, _ = folder(head='TokenClassification', hidden_dropout_prob=0.7)
  task, report = Start('bert.finetune.Classifier', path)
  assert sorted(report.fresh) == [
    'encoder.pooler.b',
    'encoder.pooler.w',
    'head.proj.b',
    'head.proj.w',
  ]
  assert report.ignored == ['classifier.bias', 'classifier.weight']
  assert task.params.encoder.trunk.input_dropout_prob == 0.1


def test_the_same_tasks_head_is_kept_unless_a_new_one_is_asked_for(folder):
  path, _ = folder(head='TokenClassification')
  task, report = Start('bert.finetune.Tagger', path)
  assert (task.label_names, report.fresh) == (['O', 'B-X', 'I-X'], [])
  task, report = Start('bert.finetune.Tagger', path, 'task.pretrained.keep_head:False')
  assert not task.codec.labels.is_ready and sorted(report.fresh) == ['head.proj.b', 'head.proj.w']


def test_a_head_that_is_refused_can_be_dropped_but_a_random_one_never_predicts(folder):
  path, _ = folder(head='SequenceClassification', problem_type='regression')
  with pytest.raises(errors.UserError, match='keep_head:False'):
    pretrained.Load(path)
  task = pretrained.Load(path, 'task.pretrained.keep_head:False')
  assert sorted(task.import_report.fresh) == ['head.proj.b', 'head.proj.w']
  with pytest.raises(errors.BadValueError, match='so its answers would be random'):
    zoo.Predictor(path, overrides='task.pretrained.keep_head:False')


def test_a_head_that_the_config_promises_must_be_there(folder):
  path, _ = folder(architectures=['BertForQuestionAnswering'])
  with pytest.raises(errors.BadValueError, match='qa_outputs.weight is missing'):
    pretrained.Load(path)


def test_all_options_that_are_not_implemented_are_listed(folder):
  path, _ = folder(
    position_embedding_type='relative_key', is_decoder=True, hidden_act='mish', hidden_size=None
  )
  with pytest.raises(errors.NotSupportedError) as caught:
    pretrained.Load(path)
  assert all(x in str(caught.value) for x in ('relative_key', 'is_decoder', 'mish', 'hidden_size'))
  path, _ = folder(head='SequenceClassification', problem_type='regression')
  with pytest.raises(errors.NotSupportedError, match='regression'):
    pretrained.Load(path)


def test_tokens_that_the_vocabulary_lacks_are_refused(folder):
  path, _ = folder()
  (path / 'added_tokens.json').write_text('{"[MASK]": 4, "<new>": 18}')
  with pytest.raises(errors.NotSupportedError, match='<new>'):
    pretrained.Load(path)


@pytest.mark.parametrize(
  ('settings', 'cause'),
  [
    ({'tokenizer_class': 'BertJapaneseTokenizer'}, 'BertJapaneseTokenizer'),
    ({'truncation_side': 'left'}, 'truncation_side'),
    ({'split_special_tokens': True}, 'split_special_tokens'),
    ({'added_tokens_decoder': {'18': {'content': '<new>'}}}, '<new>'),
  ],
)
def test_a_tokenizer_setting_that_we_lack_is_named(folder, settings, cause):
  path, _ = folder()
  (path / 'tokenizer_config.json').write_text(json.dumps(settings))
  with pytest.raises(errors.NotSupportedError, match=cause):
    pretrained.Load(path)


@pytest.mark.parametrize(
  ('in_file', 'settings', 'legacy', 'token'),
  [
    (False, {'do_lower_case': True}, False, 'jack'),
    (False, {}, False, 'jack'),
    (True, {'do_lower_case': False}, False, '[UNK]'),
    (True, {'do_lower_case': False, 'tokenizer_class': 'PreTrainedTokenizerFast'}, False, 'jack'),
    (False, {'do_lower_case': True}, True, '[UNK]'),
  ],
)
def test_do_lower_case_overrules_a_tokenizer_json(folder, in_file, settings, legacy, token):
  path, _ = folder()
  made = tokenizers.BertWordPieceTokenizer(str(path / 'vocab.txt'), lowercase=in_file)
  made.save(str(path / 'tokenizer.json'))
  (path / 'tokenizer_config.json').write_text(json.dumps(settings))
  codec = pretrained.TaskParams(path).codec.Set(legacy_reading=legacy).Instantiate()
  assert codec.tokenizer.Encode(['Jack']) == [[sources.VOCAB.index(token)]]


def test_a_tokenizer_that_gives_no_segments_is_followed(folder):
  path, _ = folder()
  (path / 'tokenizer_config.json').write_text('{"model_input_names": ["input_ids"]}')
  codec = pretrained.TaskParams(path).codec.Instantiate()
  assert codec.tokenizer.Frame([5], [6]).segment_ids == [0] * 5


def test_a_head_that_is_untied_or_unknown_is_refused(folder):
  path, tensors = folder()
  table = tensors['bert.embeddings.word_embeddings.weight']
  name = 'cls.predictions.decoder.weight'
  safetensors.numpy.save_file(tensors | {name: table.copy()}, path / 'model.safetensors')
  assert pretrained.Load(path).import_report.ignored == [name]
  safetensors.numpy.save_file(tensors | {name: table + 1}, path / 'model.safetensors')
  with pytest.raises(errors.NotSupportedError, match=f'{name} differs'):
    pretrained.Load(path)
  with pytest.raises(errors.NotSupportedError, match='MultipleChoice'):
    pretrained.Load(folder(architectures=['BertForMultipleChoice'])[0])


def test_a_head_that_the_file_lacks_is_fresh_and_does_not_predict(folder, cli):
  path, _ = folder(head='', architectures=['BertForMaskedLM'])
  task = pretrained.Load(path)
  head = [name for name, _ in task.vars.FlattenItems() if name.startswith('head.')]
  assert task.import_report.fresh == head and len(head) == 5
  status, out, err = cli(
    '--model=bert.pretrained.BertBase',
    '--mode=predict',
    f'--model_params_override=task.pretrained.source:{path}',
    lines=['a [MASK]'],
  )
  assert status and not out and 'no weights for head.' in err


def test_another_family_is_passed_over_or_named(folder):
  path, _ = folder(model_type='gpt2')
  assert Importer.TaskFor(pretrained.Source(path)) is None
  with pytest.raises(errors.NotSupportedError, match='not a model of the BERT family'):
    Start('bert.finetune.Classifier', path)


def test_a_limit_beyond_the_position_table_is_refused(folder):
  with pytest.raises(errors.BadValueError, match='only 16 positions'):
    pretrained.Load(folder('roberta')[0], 'task.codec.max_length:17')


def test_an_mpnet_classifier_goes_back_unless_it_pools_by_the_mean(folder, tmp_path):
  path, tensors = folder('mpnet', '')
  task, _ = Start('bert.finetune.Classifier', path)
  described = pretrained.Describe(task)
  assert described.files['config.json']['architectures'] == ['MPNetForSequenceClassification']
  back = rules.Backwards(described.rules, lambda target: task.vars.GetItem(target).numpy())
  np.testing.assert_equal({name: back[name] for name in tensors}, tensors)
  with pytest.raises(errors.NotSupportedError, match=r'task\.mean_pooling'):
    pretrained.Describe(Start('bert.finetune.Classifier', path, 'task.mean_pooling:True')[0])
  with pytest.raises(errors.NotSupportedError, match='relative_attention_num_buckets'):
    pretrained.Load(folder('mpnet', relative_attention_num_buckets=16)[0])


@pytest.mark.slow
@pytest.mark.parametrize('name', RECORDED['models'])
def test_published_model_matches_transformers(name):
  recorded = RECORDED['models'][name]
  ids, logits = bert_compare.UnpaddedLogits(name, RECORDED['pairs'])
  assert ids == recorded['ids']
  np.testing.assert_allclose(logits[:, :: recorded['stride']], recorded['logits'], atol=1e-3)
