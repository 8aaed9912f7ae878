"""Inputs in Lingvo's style, on `tf.data`."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from zoo import compat
from zoo.core import base_input_generator, datasource, errors, generic_input, tokenizers
from zoo.core.nested_map import NestedMap

LINES = ['a', 'b b', 'c c c', 'd', 'e e e e e', 'f f']


class _Words(base_input_generator.BaseSequenceInputGenerator):
  def _DataSourceFromFilePattern(self, file_pattern, **extra):
    def Process(source_id, record):
      words = compat.strings.split([record]).values
      return [words, tf.zeros(tf.shape(words)), source_id], tf.size(words)

    (words, paddings, source), keys = generic_input.GenericInput(
      Process,
      file_pattern=file_pattern,
      dynamic_padding_constants=[0, 1, 0],
      **self.CommonInputOpArgs(),
      **extra,
    )
    return NestedMap(words=words, paddings=paddings, source=source, lengths=keys)


@pytest.fixture
def words(tmp_path):
  (tmp_path / 'lines-00000-of-00001').write_text('\n'.join(LINES) + '\n')
  p = _Words.Params().Set(file_pattern=f'text:{tmp_path}/lines@1')
  return p.Set(bucket_upper_bound=[1, 3], bucket_batch_limit=[2, 2])


def _FirstWords(batches, count=None):
  return [b''.join(x.features.words[:, 0].numpy()) for x in itertools.islice(batches, count)]


def test_evaluation_reads_one_pass_in_order_by_buckets(words):
  batches = list(words.Instantiate().EvalBatches())
  assert _FirstWords(batches) == [b'bc', b'ad', b'f']
  assert batches[0].features.paddings.numpy().tolist() == [[0, 0, 1], [0, 0, 0]]
  assert batches[0].features.lengths.numpy().tolist() == [2, 3]


def test_training_is_shuffled_by_the_seed_and_resumes_exactly(words):
  batches = list(itertools.islice(words.Instantiate().TrainingBatches(1), 12))
  resumed = words.Instantiate().TrainingBatches(1, batches[4].position)
  assert _FirstWords(resumed, 7) == _FirstWords(batches[5:])
  assert _FirstWords(words.Instantiate().TrainingBatches(2), 12) != _FirstWords(batches)


def test_an_override_of_the_next_batch_serves_training_and_evaluation(words):
  class Shouted(_Words):
    def GetPreprocessedInputBatch(self):
      batch = super().GetPreprocessedInputBatch()
      return NestedMap(batch, words=tf.strings.upper(batch.words))

  source = words.Set(cls=Shouted).Instantiate()
  assert _FirstWords(source.EvalBatches()) == [b'BC', b'AD', b'F']
  assert b''.join(_FirstWords(source.TrainingBatches(1), 3)).isupper()


def test_eager_batches_go_on_until_reset(words):
  source = words.Set(repeat_count=1, file_buffer_size=1).Instantiate()
  for _ in range(2):
    assert [source.GetPreprocessedInputBatch().lengths[0] for _ in range(3)] == [2, 1, 2]
    with pytest.raises(tf.errors.OutOfRangeError):
      source.GetPreprocessedInputBatch()
    source.Reset()


def test_patterns_are_mixed_by_their_weights(words, tmp_path):
  with tf.io.TFRecordWriter(str(tmp_path / 'other.gz'), 'GZIP') as writer:
    writer.write(b'z')
  words.file_pattern = [(words.file_pattern, 0.1), (f'tfrecord_gzip:{tmp_path}/other.gz', 0.9)]
  with pytest.raises(errors.NotSupportedError, match='use_within_batch_mixing'):
    words.Instantiate()
  batches = words.Set(use_within_batch_mixing=True).Instantiate().TrainingBatches(0)
  sources = [x.features.source for x in itertools.islice(batches, 200)]
  assert np.mean(sources) == pytest.approx(0.92, abs=0.05)


def test_a_data_source_shuffles_alike_in_each_run_of_a_seed():
  class Numbers(base_input_generator.BaseInputGenerator):
    def LoadDataset(self):
      return tf.data.Dataset.range(50).map(lambda x: NestedMap(x=x[None]))

  p = Numbers.Params().Set(file_datasource=datasource.TFDatasetFnInput.Params())
  p.file_datasource.shuffle_buffer_size = 50
  one, other = (
    [int(x.features.x[0]) for x in itertools.islice(p.Instantiate().TrainingBatches(3), 60)]
    for _ in range(2)
  )
  in_order = [int(x.features.x[0]) for x in p.Instantiate().EvalBatches()]
  assert one == other
  assert one[:50] != in_order == sorted(one[:50])


def test_a_tiny_data_set_fills_its_last_batch(tmp_path):
  arrays = [np.arange(10, dtype=np.uint8).reshape(5, 2), np.arange(5, dtype=np.uint8) + 10]
  prefix = str(tmp_path / 'arrays')
  tf.raw_ops.SaveV2(
    prefix=prefix, tensor_names=['x', 'y'], shape_and_slices=[''] * 2, tensors=arrays
  )
  p = base_input_generator.BaseTinyDatasetInput.Params().Set(ckpt=prefix, data='x', label='y')
  p.Set(data_shape=(2, 1), batch_size=3, num_samples=5, repeat=False)
  _, last = (x.features for x in p.Instantiate().EvalBatches())
  assert last.data[..., 0].numpy().tolist() == [[6, 7], [8, 9], [0, 0]]
  assert (last.label.numpy().tolist(), last.weight.numpy().tolist()) == ([13, 14, 0], [1, 1, 0])
  with pytest.raises(ValueError, match='has 5 examples'):
    p.Set(num_samples=6).Instantiate().GetPreprocessedInputBatch()


def test_a_vocabulary_gives_its_own_ids_also_as_windows_saves_it(tmp_path):
  path = tmp_path / 'vocabulary'
  path.write_bytes('<S>\t3\r\n</S>\t5\r\n<UNK>\t7\r\nthe\t8\r\n\r\n'.encode('utf-8-sig'))
  tokenizer = tokenizers.VocabFileTokenizer.Params().Set(token_vocab_filepath=str(path))
  source = _Words.Params().Set(tokenizer=tokenizer, target_max_length=4).Instantiate()
  ids, labels, _ = source.StringsToIds(['the dog'])
  assert (ids.numpy().tolist(), labels.numpy().tolist()) == ([[3, 8, 7, 5]], [[8, 7, 5, 5]])
  assert source.IdsToStrings(labels, [2]).numpy().tolist() == [b'the <UNK>']
  path.write_text('the\n')
  with pytest.raises(ValueError, match='no line for <s> or <S>'):
    tokenizer.Instantiate().StringsToIds(['the'], 3)


@pytest.mark.parametrize(
  ('content', 'message'),
  [
    (b'My words\n<s>\t3\n</s>\t5\n<unk>\t7\n', "none for 'My words'"),
    (b'<s>\t3\n</s>\t5\n<unk>\t7\nthe\tx\n', "none for 'the'"),
    (b'<s>\n</s>\n<unk>\ncaf\xe9\n', 'UTF-8'),
  ],
)
def test_a_vocabulary_that_could_be_misread_is_refused(tmp_path, content, message):
  path = tmp_path / 'vocabulary'
  path.write_bytes(content)
  p = tokenizers.VocabFileTokenizer.Params().Set(name='words', token_vocab_filepath=str(path))
  with pytest.raises(errors.BadValueError, match=message):
    p.Instantiate().StringsToIds(['the'], 3)
