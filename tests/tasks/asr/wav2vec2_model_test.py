"""wav2vec 2.0 against values that Transformers gave, and what its importer refuses."""

import numpy as np
import pytest
import safetensors.numpy

import zoo
from tests.tasks.asr import hub_sources as sources
from zoo import pretrained
from zoo.core import data, errors
from zoo.core.graph import step_context


@pytest.fixture
def source(tmp_path):
  return sources.Write('wav2vec2', tmp_path)


@pytest.mark.parametrize('design', sources.WAV2VEC2S)
def test_a_padded_batch_has_what_transformers_gives_each_recording_alone(tmp_path, design):
  task, theirs = pretrained.Load(sources.Write(design, tmp_path)), sources.Recorded(design)
  pairs = zip(sources.Sounds(), sources.TEXTS, strict=True)
  records = [data.Record((sound, sources.RATE, text)) for sound, text in pairs]
  batch = task.codec.Collate([x for (x,) in task.codec.Encode(records, data.Purpose.EVAL)], None)
  with step_context.Evaluating(task.clock):
    out = task.ComputePredictions(task.theta, batch)
    loss, weight = task.ComputeLoss(task.theta, out, batch)[0]['loss']
    decoded = {
      name: np.asarray(x) for name, x in task.Transcribe(task.theta, batch)._asdict().items()
    }
  ours, blank = out.ctc_logits.numpy(), theirs['files']['config.json']['pad_token_id']
  logits = np.insert(ours[..., :-1], blank, ours[..., -1], axis=2)
  for row, paddings, wanted in zip(logits, out.paddings.numpy(), theirs['logits'], strict=True):
    np.testing.assert_allclose(row[paddings == 0][sources.LOGITS_KEPT], wanted, atol=1e-3)
  assert float(loss * weight) == pytest.approx(sum(theirs['losses']), rel=1e-4)
  assert [best.text for (best,) in task.ReadOut(decoded)] == theirs['texts']


def test_a_recording_may_have_any_length(source):
  predictor = zoo.Predictor(source, overrides='task.codec.max_seconds:2')
  first, _, last = sources.Sounds()
  long = np.concatenate([first, np.zeros(sources.RATE // 2), last])
  whole, tiny, empty = predictor([(x, sources.RATE) for x in (long, first[:50], first[:0])])
  texts = sources.Recorded('wav2vec2')['texts']
  assert len(whole) > len(texts[0])
  assert tiny == empty == ''


def test_the_older_names_of_the_normalized_filter_load(source):
  tensors = safetensors.numpy.load_file(source / 'model.safetensors')
  start = 'wav2vec2.encoder.pos_conv_embed.conv'
  for i, name in enumerate(('weight_g', 'weight_v')):
    tensors[f'{start}.{name}'] = tensors.pop(f'{start}.parametrizations.weight.original{i}')
  safetensors.numpy.save_file(tensors, source / 'model.safetensors')
  task = pretrained.Load(source)
  np.testing.assert_array_equal(
    task.encoder.position.vars.direction, tensors[f'{start}.weight_v'].T
  )
  assert task.import_report.ignored == ['wav2vec2.masked_spec_embed']


def test_the_tokenizer_reads_either_case_and_may_write_lower_case(source):
  sources.Change(source, 'tokenizer_config.json', do_lower_case=True)
  tokenizer = pretrained.TaskParams(source).codec.tokenizer.Instantiate()
  assert tokenizer.Decode(*tokenizer.Encode([' Go  on, Z'])) == 'go on<unk> <unk>'


@pytest.mark.parametrize(
  'name, key, value',
  [
    ('config.json', 'add_adapter', True),
    ('config.json', 'adapter_attn_dim', 16),
    ('config.json', 'architectures', ['Wav2Vec2ForXVector']),
    ('config.json', 'conv_stride', [5, 8]),
    ('config.json', 'feat_extract_norm', 'batch'),
    ('config.json', 'vocab_size', 5),
    ('config.json', 'something_new', 1),
    ('tokenizer_config.json', 'target_lang', 'fra'),
    ('tokenizer_config.json', 'tokenizer_class', 'Wav2Vec2PhonemeCTCTokenizer'),
    ('processor_config.json', 'feature_extractor', {'do_normalize': False}),
  ],
)
def test_a_setting_that_cannot_be_followed_is_refused_by_name(source, name, key, value):
  named = next(iter(value)) if isinstance(value, dict) else key
  with pytest.raises(errors.NotSupportedError, match=named):
    pretrained.TaskParams(sources.Change(source, name, **{key: value}))


def test_a_vocabulary_with_a_gap_is_refused(source):
  with pytest.raises(errors.BadValueError, match='numbers its tokens from 0'):
    pretrained.Load(sources.Change(source, 'vocab.json', A=99))
