"""A program written against the release, whose overrides must all still be called."""

import collections

import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo import model_registry
from zoo.core import (
  base_input_generator,
  base_model,
  base_model_params,
  codec_task,
  data,
  layers,
  learner,
  optimizer,
  py_utils,
  schedule,
  token_metrics,
)
from zoo.core.py_utils import NestedMap
from zoo.mt import demo
from zoo.tasks.mt.model import TranslationTask

CALLED = collections.Counter()


def _Noting(base, *hooks):
  """A subclass that overrides each hook, and notes its calls."""

  def Override(hook):
    def Method(self, *args, **kwargs):
      CALLED[hook] = 1
      return getattr(base, hook)(self, *args, **kwargs)

    return Method

  return type(base)(f'Noting{base.__name__}', (base,), {hook: Override(hook) for hook in hooks})


@pytest.fixture(autouse=True)
def _nothing_called():
  CALLED.clear()


class Words(data.Corpus):
  def _Patterns(self, location):
    return ['{split}.src']

  def _Read(self, location):
    (path,) = self.Find('{split}.src', location)
    for number, word in enumerate(path.read_text().split(), 1):
      yield data.Record((word, 'long' if len(word) > 4 else 'short'), str(path), number)


class Letters(data.Codec):
  @classmethod
  def Params(cls):
    p = super().Params()
    p.Define('labels', data.LabelSet.Params(), 'The classes.')
    return p

  def __init__(self, params):
    super().__init__(params)
    self.labels = self._CreateAsset('labels', self.params.labels)

  @property
  def length_fields(self):
    return ('ids',)

  def Prepare(self, training):
    self.labels.Prepare(training, lambda record: record.fields[-1:])

  def Encode(self, records, purpose):
    examples = [{'ids': list(each.fields[0].encode())} for each in records]
    for example, each in zip(examples, records, strict=True):
      if purpose is not data.Purpose.PREDICT:
        example['label'] = [self.labels.Id(each.fields[1], each.place)]
    return [[each] for each in examples]

  def Collate(self, examples, rng):
    batch = data.Pad([each['ids'] for each in examples])
    if 'label' in examples[0]:
      batch.labels = np.array([each['label'][0] for each in examples], np.int32)
    return batch

  def SampleRecords(self):
    return [data.Record(('abc', 'short')), data.Record(('abcdef', 'long'))]


class Length(codec_task.ClassifyingTask):
  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('readout', layers.SimpleFullSoftmax.Params().Set(input_dim=1, num_classes=2))

  def ComputePredictions(self, theta, input_batch):
    size = tf.reduce_sum(1 - input_batch.paddings, axis=1, keepdims=True) - 4.5
    return NestedMap(logits=self.readout.Logits(theta.readout, size))

  def ComputeLoss(self, theta, predictions, input_batch):
    labels = input_batch.labels
    return token_metrics.TokenMetrics(
      self.readout, theta.readout, predictions.logits, labels, tf.ones_like(labels)
    )

  def FormatLine(self, predictions):
    return predictions[0].text.upper()


class SignDescent(optimizer.Base):
  def _SlotValues(self, var):
    return {'moves': np.zeros([])}

  def _Update(self, lr, var, grad, slots):
    var.assign_sub(lr * tf.sign(grad))
    slots['moves'].assign_add(1)


class Halving(schedule.BaseSchedule):
  def _At(self, t):
    return 0.5**t


@model_registry.RegisterSingleTaskModel
class ReleasedFamily(base_model_params.SingleTaskModelParams):
  def Train(self):
    return data.ExampleInput.Params().Set(corpus=Words.Params())

  def Dev(self):
    return self.Train().Set(split='dev')

  def Task(self):
    p = Length.Params().Set(codec=Letters.Params())
    p.train.Set(
      optimizer=SignDescent.Params(), lr_schedule=Halving.Params(), learning_rate=2.0, max_steps=6
    )
    return p


def test_a_released_family_trains_predicts_and_exports(corpus, tmp_path, run_trainer):
  logdir = tmp_path / 'run'
  assert zoo.Train(ReleasedFamily, logdir, data_dir=corpus).scores['accuracy'] == 1
  (tmp_path / 'in').write_text('ab\nabcdefgh\n')
  flags = f'--logdir={logdir}', f'--input={tmp_path}/in'
  assert run_trainer(*flags, '--mode=predict').out == 'SHORT\nLONG\n'
  run_trainer(*flags, '--mode=export', f'--output={tmp_path}/export')
  serve = tf.saved_model.load(str(tmp_path / 'export')).signatures['serving_default']
  assert serve(paddings=tf.zeros([1, 9]))['label'].numpy() == [b'long']


@pytest.mark.slow
def test_the_hooks_of_a_generating_task_are_called(tmp_path, run_trainer, monkeypatch):
  hooks = """Combine ComputeLoss ComputePredictions CreateDecoderMetrics CreateInput Decode
  DecodeWithTheta DeriveScores FProp FPropTower FormatLine IdsToText Inference Network
  PostProcessDecodeOut ReadOut Score SearchProblem Serve SetInitialWeights TextForm
  TrainableVariables""".split()  # noqa: SIM905
  task, trains = _Noting(TranslationTask, *hooks), _Noting(learner.Learner, 'ApplyGradients')
  monkeypatch.setattr(model_registry, '_CLASSES', {})

  @model_registry.RegisterSingleTaskModel
  class Noted(demo.Dates):
    TASK, MODEL_DIM, HIDDEN_DIM = task, 8, 8

    def Task(self):
      p = super().Task()
      p.decode.Set(max_new_tokens=2).search.beam_size = 1
      p.train.Set(max_steps=1, learner=trains.Params())
      return p

    def _Corpus(self):
      return super()._Corpus().Set(size=40)

    def _Small(self, split):
      return self._Input(split)

  zoo.Train(Noted, tmp_path / 'run')
  (tmp_path / 'in').write_text('3 May 1999\t1999-05-03\n')
  for job in ('predict', 'score', 'export', 'export --format=ctranslate2'):
    flags = f'--mode={job} --input={tmp_path}/in --output={tmp_path}/{len(job)}{job[0]}'
    run_trainer(f'--logdir={tmp_path}/run', *flags.split())
  assert CALLED.keys() == {*hooks, 'ApplyGradients'}


def test_the_hooks_of_inputs_and_layers_are_called(tmp_path):
  class Numbers(base_input_generator.BaseInputGeneratorFromFiles):
    def _ProcessRecord(self, record):
      return NestedMap(x=tf.strings.to_number(record)[None])

    def _PreprocessInputBatch(self, batch):
      return NestedMap(x=batch.x * 10)

  class Doubled(layers.SimpleFullSoftmax):
    def _RawLogits(self, theta, inputs):
      return tf.concat([inputs, inputs], axis=1) * 2

  class Sum(base_model.BaseTask):
    def __init__(self, params):
      super().__init__(params)
      self.CreateChild('softmax', Doubled.Params().Set(input_dim=1, num_classes=2))

    def _CreateLayerVariables(self):
      self.CreateVariable('w', py_utils.WeightParams([], py_utils.WeightInit.Constant(1.0)))

    def ComputePredictions(self, theta, input_batch):
      return self.softmax.Logits(theta.softmax, input_batch.x) * theta.w

    def ComputeLoss(self, theta, predictions, input_batch):
      return {'loss': (tf.reduce_sum(predictions), 1.0)}, {}

  (tmp_path / 'numbers').write_text('1\n2\n')
  source = Numbers.Params().Set(file_pattern=f'text:{tmp_path}/numbers', batch_size=2)
  assert Sum.Params().Set(name='sum', input=source).Instantiate().TrainStep()['loss'] == 120
