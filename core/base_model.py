"""`BaseTask`: a model with its loss, its decoder and its way of learning."""

from collections.abc import Mapping
from typing import Any, Self

import tensorflow as tf

from zoo.core import base_input_generator, base_layer, errors, hyperparams, learner, lora, metrics
from zoo.core.config import tree
from zoo.core.graph import step_context, weights
from zoo.core.nested_map import NestedMap
from zoo.core.training import cluster, options, step

Metrics = dict[str, tuple[Any, Any]]


class BaseTask(base_layer.BaseLayer):
  """A subclass defines `ComputePredictions` and `ComputeLoss`, and perhaps how to decode."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input', None, 'The input generator; the registry sets it.')
    p.Define('encoder', None, 'For a subclass to use.')
    p.Define('decoder', None, 'For a subclass to use.')
    p.Define('lora', None, 'Freezes the weights and trains adapters: see zoo.core.lora.')
    p.Define('train', options.TrainParams(), 'How to train.')
    p.Define('eval', options.EvalParams(), 'How to evaluate.')
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    self.CreateChildren('learners', self._LearnerParams())
    if p.input is not None:
      self.CreateChild('input', p.input)
    self._steps_taken = 0
    self._train_step: step.TrainStep | None = None

  def _LearnerParams(self) -> list[hyperparams.Params]:
    train = self.params.train
    if train.learner is None:
      return [learner.Learner.Params().MergeCommonKeysFrom(train).Set(name='loss')]
    for name, entry in tree.Entries(train).items():
      if entry.origin.override and name in learner.Learner.Params():
        raise errors.BadValueError(
          f'{entry.origin.override} would have no effect, since train.learner is set. Set its '
          f'{name}.'
        )
    listed = train.learner if isinstance(train.learner, list | tuple) else [train.learner]
    return [each.Copy().Set(name=each.name or 'loss') for each in listed]

  def _Complete(self) -> None:
    if self.params.lora is not None:
      self.CreateChild('lora', lora.Lora.For(self.params.lora, self.vars))
    super()._Complete()

  def ComputePredictions(self, theta: NestedMap, input_batch: NestedMap) -> Any:
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputePredictions.')

  def ComputeLoss(
    self, theta: NestedMap, predictions: Any, input_batch: NestedMap
  ) -> tuple[Metrics, dict[str, tf.Tensor]]:
    """Returns {name: (mean, weight)}, which must hold `loss`, and any values for each example."""
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputeLoss.')

  def DeriveScores(self, means: Mapping[str, float]) -> dict[str, float]:
    """Further scores of a data set that are not means themselves, such as perplexity."""
    return {}

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[Metrics, dict[str, tf.Tensor]]:
    return self.ComputeLoss(theta, self.ComputePredictions(theta, input_batch), input_batch)

  def FProp(self, theta: NestedMap, input_batch: NestedMap) -> tuple[Metrics, dict[str, tf.Tensor]]:
    """`FPropTower`, with the layers' auxiliary losses added to `loss`."""
    reported, per_example = self.FPropTower(theta, input_batch)
    rows = base_input_generator.CountRows(input_batch)
    reported = {'num_samples_in_batch': (rows, 1.0), **reported}
    outputs = step_context.Current().outputs
    if outputs and outputs.aux_losses:
      loss, weight = reported['loss']
      extra = tf.add_n([tf.cast(each, loss.dtype) for each in outputs.aux_losses])
      reported |= {'loss': (loss + extra, weight), 'aux_loss': (extra, weight)}
    return reported, per_example

  def FPropDefaultTheta(self, input_batch: NestedMap | None = None) -> Any:
    return self.FProp(self.theta, self._BatchOrNext(input_batch))

  def TrainStep(self, input_batch: NestedMap | None = None) -> dict[str, float]:
    """Takes one step of training, by default on the input's next batch, and returns its metrics."""
    batch = self._BatchOrNext(input_batch).Transform(tf.convert_to_tensor)
    specs = batch.Transform(lambda x: tf.TensorSpec(x.shape, x.dtype))
    if self._train_step is None or specs != self._train_specs:
      alone = cluster.Cluster()
      self._train_step = step.TrainStep(self, alone, specs, step.OptimizerState(self, alone))
      self._train_specs: NestedMap = specs
    limit = self.params.train.max_steps
    sums, _ = self._train_step(
      batch, self._steps_taken, self._steps_taken / limit if limit else 0.0
    )
    self._steps_taken += 1
    return step.Means(sums)

  def BProp(self) -> None:
    raise errors.NotSupportedError(
      'There is no training op to build. In place of FPropDefaultTheta() and BProp(), call '
      'TrainStep(), which takes one step.'
    )

  def Decode(self, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    return self.DecodeWithTheta(self.theta, input_batch)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    raise NotImplementedError(f'{type(self).__name__} does not implement Decode.')

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    return {'num_samples_in_batch': metrics.AverageMetric()}

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, Any], decode_metrics_dict: dict[str, Any]
  ) -> list[tuple[Any, Any]] | None:
    """Updates the metrics from `Decode`'s arrays, and may return (key, value) pairs to keep."""
    return None

  def Inference(self) -> dict[str, Any]:
    """What a SavedModel serves: {name: tf.function with an input signature}."""
    raise errors.NotSupportedError(
      f'{type(self).__name__} cannot be exported until it defines Inference().'
    )

  def CreateInput(self, params: hyperparams.Params) -> base_input_generator.BaseInputGenerator:
    """An input generator that feeds this task."""
    return params.Instantiate()

  def TrainableVariables(self) -> NestedMap:
    """The variables that learners may choose from."""
    return self.vars.Filter(
      lambda var: var.trainable and (self.params.lora is None or self.lora.Trains(var))
    )

  def SetInitialWeights(self, data_dir: str) -> None:
    """Runs once at the start of a new run, for weights that come from users' files."""

  def MergeLora(self) -> None:
    """Folds the adapters, if there are any, into the weights."""
    if self.params.lora is not None:
      self.lora.MergeInto(self.vars.Flatten())

  @property
  def theta(self) -> NestedMap:
    theta = super().theta
    if self.params.lora is None:
      return theta
    pairs = zip(self.vars.Flatten(), theta.Flatten(), strict=True)
    return theta.Pack(self.lora.FProp(theta.lora, weights.Name(var), value) for var, value in pairs)

  @property
  def can_decode(self) -> bool:
    cls = type(self)
    return cls.Decode is not BaseTask.Decode or cls.DecodeWithTheta is not BaseTask.DecodeWithTheta

  @property
  def input_generator(self) -> base_input_generator.BaseInputGenerator:
    return self.input

  @property
  def global_step(self) -> tf.Tensor:
    """The trainer's step or, outside a trainer, the number of calls to `TrainStep`."""
    current = step_context.Current().step
    return tf.cast(self._steps_taken if current is None else current, tf.int64)

  def _BatchOrNext(self, input_batch: NestedMap | None) -> NestedMap:
    return self.input.GetPreprocessedInputBatch() if input_batch is None else input_batch


class _ModelParams(hyperparams.InstantiableParams[Any]):
  """Keeps `train` and `task.train` one value through copies."""

  def Copy(self) -> Self:
    twin = super().Copy()
    if twin.task is not None:
      tree.Assign(twin, 'train', twin.task.train, tree.Entries(self)['train'].origin)
    return twin


class SingleTaskModel(hyperparams.Configurable):
  """A task bound to one data set: what the registry's `GetParams` describes."""

  @classmethod
  def Params(cls, task_params: Any = None) -> hyperparams.InstantiableParams[Self]:
    p = _ModelParams(cls)
    p.Define('name', getattr(task_params, 'name', ''), "The task's name.")
    p.Define('model', '', 'The registry key.')
    p.Define('task', task_params, 'The task.')
    p.Define('input', None, "The data set; it becomes the task's input.")
    p.Define('train', getattr(task_params, 'train', None), 'The same object as task.train.')
    devices = hyperparams.Params()
    devices.Define('devices', [], "Such as ['GPU:0', 'GPU:1']; empty for every GPU, or the CPU.")
    p.Define('cluster', devices, 'Where it trains.')
    return p

  def __init__(self, params: hyperparams.Params, **task_args: Any) -> None:
    super().__init__(params)
    p = self.params
    task = p.task.Copy().Set(name=p.task.name or p.name or 'task')
    self._task = task.Set(input=task.input if p.input is None else p.input).Instantiate(**task_args)

  def GetTask(self) -> Any:
    return self._task

  @property
  def tasks(self) -> list[BaseTask]:
    return [self._task]
