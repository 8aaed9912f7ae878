"""A user's params file, written for Lingvo: tiny models from its task packages, and their data.

`record_runs.py` trains them in Lingvo. The tests change its imports, as they do the packages'.
"""

import os
import pathlib

import numpy as np
import tensorflow as tf
from lingvo import model_registry
from lingvo.core import base_model_params
from lingvo.tasks.image import classifier
from lingvo.tasks.image import input_generator as pictures
from lingvo.tasks.mt import base_config
from lingvo.tasks.mt import input_generator as pairs
from lingvo.tasks.mt import model as translation
from lingvo.tasks.punctuator import input_generator as lines
from lingvo.tasks.punctuator import model as punctuator

DATA = pathlib.Path(os.environ['USER_DATA'])
PIECES = ['<unk>', '<s>', '</s>', '▁', *'abcABC.', '▁a', '▁b', '▁c', '▁A', '▁B']


def WriteData():
  """In a TF1 graph, it returns the op that writes the pictures."""
  rng = np.random.RandomState(0)
  labels = rng.randint(0, 10, 40).astype(np.uint8)
  images = (rng.randint(0, 50, (40, 28, 28)) + 20 * labels[:, None, None] * np.eye(28)).astype('u1')
  names = ['x_train', 'y_train', 'x_test', 'y_test']
  saving = tf.raw_ops.SaveV2(
    prefix=str(DATA / 'mnist'),
    tensor_names=names,
    shape_and_slices=[''] * 4,
    tensors=[images, labels] * 2,
  )
  (DATA / 'vocabulary').write_text('\n'.join(PIECES) + '\n', encoding='utf-8')
  texts = [' '.join(rng.choice(list('abc'), rng.randint(1, 5))).capitalize() for _ in range(16)]
  (DATA / 'lines').write_text(''.join(f'{text}.\n' for text in texts))
  with tf.io.TFRecordWriter(str(DATA / 'pairs')) as writer:
    for _ in range(16):
      ids = [*rng.randint(11, 16, rng.randint(1, 5)), 2]
      example, zeros = tf.train.Example(), [0.0] * len(ids)
      for name, value in (('source_id', ids), ('target_label', ids), ('target_id', [1, *ids[:-1]])):
        example.features.feature[name].int64_list.value.extend(value)
      for name in ('source_padding', 'target_padding'):
        example.features.feature[name].float_list.value.extend(zeros)
      example.features.feature['target_weight'].float_list.value.extend([1.0] * len(ids))
      writer.write(example.SerializeToString())
  return saving


def _Briefly(p):
  p.train.Set(max_steps=150, learning_rate=0.02, save_max_to_keep=1)
  p.eval.samples_per_summary = 16
  return p


@model_registry.RegisterSingleTaskModel
class Classifier(base_model_params.SingleTaskModelParams):
  def Train(self):
    p = pictures.MnistTrainInput.Params()
    return p.Set(ckpt=str(DATA / 'mnist'), num_samples=40, batch_size=4)

  def Test(self):
    p = pictures.MnistTestInput.Params()
    # One batch: the loss weighs batches equally, and Lingvo deals the examples to them at random.
    return p.Set(ckpt=str(DATA / 'mnist'), num_samples=14, batch_size=16)

  def Task(self):
    p = classifier.ModelV1.Params().Set(name='lenet', dropout_prob=0.2)
    p.Set(filter_shapes=[(3, 3, 1, 2), (3, 3, 2, 3)], window_shapes=[(4, 4), (3, 3)])
    p.softmax.Set(input_dim=6, num_classes=10)
    return _Briefly(p)


@model_registry.RegisterSingleTaskModel
class Punctuator(base_model_params.SingleTaskModelParams):
  def Train(self):
    p = lines.PunctuatorInput.Params().Set(source_max_length=10, target_max_length=10)
    p.file_datasource.file_pattern = str(DATA / 'lines')
    p.tokenizer.Set(vocab_filepath=str(DATA / 'vocabulary'), vocab_size=16, pad_to_max_length=False)
    return p.Set(bucket_upper_bound=[4, 10], bucket_batch_limit=[4, 4])

  def Test(self):
    return self.Train().Set(bucket_upper_bound=[10], bucket_batch_limit=[8])

  def Task(self):
    p = base_config.SetupRNMTParams(
      punctuator.RNMTModel.Params(),
      name='punctuator',
      vocab_size=16,
      embedding_dim=4,
      hidden_dim=6,
      num_heads=2,
      num_encoder_layers=1,
      num_decoder_layers=2,
      learning_rate=0.0,
      l2_regularizer_weight=1e-5,
      lr_warmup_steps=5,
      lr_decay_start=1000,
      lr_decay_end=2000,
      lr_min=0.5,
      ls_uncertainty=0.1,
      atten_dropout_prob=0.1,
      residual_dropout_prob=0.0,
      num_hyps_per_beam=3,
    )
    p.decoder.Set(rnn_cell_dim=6, target_seq_len=12).softmax.num_shards = 2
    p.decoder.attention.random_seed = 1
    return _Briefly(p)


@model_registry.RegisterSingleTaskModel
class Transformer(base_model_params.SingleTaskModelParams):
  def Train(self):
    p = pairs.NmtInput.Params().Set(file_pattern=f'tfrecord:{DATA}/pairs')
    p.tokenizer.Set(vocab_size=16, token_vocab_filepath=str(DATA / 'vocabulary'))
    return p.Set(bucket_upper_bound=[6], bucket_batch_limit=[8])

  def Test(self):
    return self.Train()

  def Task(self):
    p = base_config.SetupTransformerParams(
      translation.TransformerModel.Params(),
      name='transformer',
      vocab_size=16,
      model_dim=8,
      hidden_dim=8,
      num_heads=2,
      num_layers=1,
      learning_rate=0.0,
      warmup_steps=20,
      residual_dropout_prob=0.0,
    )
    p.decoder.Set(target_seq_len=12).softmax.num_shards = 2
    p.decoder.beam_search.num_hyps_per_beam = 3
    return _Briefly(p).Set(**{'train.learning_rate': 0.5})
