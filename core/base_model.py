"""`BaseTask`: a model with its loss, its decoder and its way of learning."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import tensorflow as tf

from zoo.core import base_input_generator, base_layer, errors, hyperparams, learner, metrics
from zoo.core.config import checks, tree
from zoo.core.graph import noise, schema, step_context, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import freezing, lora, reports
from zoo.core.system import lingvo_names
from zoo.core.training import options, standalone, trainable

__getattr__ = lingvo_names.Others(__name__)
Metrics = metrics.Metrics
_LOSS_METHODS = ('FProp', 'FPropTower', 'ComputePredictions', 'ComputeLoss')


class DecodeFinalizeArgs(NamedTuple):
  """The text file of a decoding pass, and all the pairs from `PostProcessDecodeOut`."""

  decode_out_path: str
  decode_out: Sequence[tuple[int | str | bytes, str | bytes]]


class BaseTask(trainable.Trainable):
  """A subclass defines `ComputePredictions` and `ComputeLoss`, and perhaps how to decode.

  Attributes:
    LOSS_IS_MEAN_OVER_ROWS: Declares that no row of a batch affects another's loss, so that a CPU's
      cores may each take some rows. A subclass that changes the loss must declare it again.
    clock: The step that its weights are from, and that decoding and exports see.
  """

  LOSS_IS_MEAN_OVER_ROWS: ClassVar[bool] = False
  # A regex for the variables that a pretrained source may lack, and that LoRA so trains whole.
  _NEW_VARIABLES: ClassVar[str | None] = None
  # Params that give the same weights another meaning, with their values where a run has none.
  _AS_IN_WARM_START: ClassVar[Mapping[str, bool]] = {}

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('input', None, 'The input generator; the registry sets it.')
    p.Define('encoder', None, 'For a subclass to use.')
    p.Define('decoder', None, 'For a subclass to use.')
    p.Define(
      'lora',
      None,
      'Freezes the weights and trains adapters: see zoo.core.lora.',
      validator=checks.TEMPLATE,
    )
    p.Define('train', options.TrainParams(), 'How to train.')
    p.Define('eval', options.EvalParams(), 'How to evaluate.')
    p.train.split_across_cores = _DeclaresMeanOverRows(cls)
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    noise.ApplySchedule(p)
    self.CreateChildren('learners', self._LearnerParams())
    if base_layer.Overrides(self, BaseTask, 'AdjustGradients'):
      for each in self.learners:
        each._adjust_gradients = self.AdjustGradients
    if p.input is not None:
      self.CreateChild('input', p.input)
    self.clock = step_context.Clock()
    self._stepper: standalone.Stepper | None = None

  def _LearnerParams(self) -> list[hyperparams.Params]:
    return _LearnersOf(self.params.train)

  def _Complete(self) -> None:
    if self.params.lora is not None:
      adapters = self.params.lora.Copy()
      if adapters.also_train is None:
        adapters.also_train = self._NEW_VARIABLES
      self.CreateChild('lora', lora.Lora.For(adapters, self.vars))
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
    """`FPropTower`, with the layers' auxiliary losses added to each learner's loss."""
    with reports.CollectOutputs() as outputs:
      reported, per_example = self.FPropTower(theta, input_batch)
      reported = trainable.WithAuxLosses(self, dict(reported), outputs)
    rows = base_input_generator.CountRows(input_batch)
    return {'num_samples_in_batch': (rows, 1.0), **reported}, per_example

  def FPropDefaultTheta(
    self, input_batch: NestedMap | None = None
  ) -> tuple[Metrics, dict[str, tf.Tensor]]:
    return self.FProp(self.theta, self._BatchOrNext(input_batch))

  def TrainStep(self, input_batch: NestedMap | None = None) -> dict[str, float]:
    """Takes one step of training, by default on the input's next batch, and returns its metrics."""
    self._stepper = self._stepper or standalone.Stepper(self, self._BatchSchema())
    means = self._stepper(self._BatchOrNext(input_batch), self.clock)
    taken, limit = self.clock.step + 1, self.params.train.max_steps
    self.clock = step_context.Clock(taken, taken / limit if limit else 0.0)
    return means

  def AdjustGradients(self, vars_gradients: NestedMap) -> NestedMap:
    """May change a learner's gradients, after L1 and L2 penalties and before clipping.

    Both maps hold a `VarGrad` for each variable that learns, in the structure of `vars`.
    """
    return vars_gradients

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
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> Sequence[tuple[int | str | bytes, Any]] | None:
    """Updates the metrics from `Decode`'s arrays, and may return (key, value) pairs to keep."""
    return None

  def DecodeFinalize(self, decode_finalize_args: DecodeFinalizeArgs) -> None:
    """Runs when a data set has been decoded, and its outputs have been written."""

  def Inference(self) -> dict[str, tf.types.experimental.PolymorphicFunction]:
    """What a SavedModel serves: {name: tf.function with an input signature}."""
    raise errors.NotSupportedError(
      f'{type(self).__name__} cannot be exported until it defines Inference().'
    )

  def CreateInput(self, params: hyperparams.Params) -> base_input_generator.BaseInputGenerator:
    """An input generator that feeds this task."""
    return params.Instantiate()

  def TrainableVariables(self) -> NestedMap:
    """The variables that learners may choose from."""
    frozen = freezing.Frozen(self)
    return self.vars.Filter(lambda var: var.trainable and weights.Name(var) not in frozen)

  def SetInitialWeights(self, data_dir: str) -> None:
    """Runs once at the start of a new run, for weights that come from users' files."""

  def _StartFromData(self, source: base_input_generator.BaseInputGenerator) -> bool:
    """May set weights from the training data at the start of a new run. Returns whether it did."""
    return False

  def MergeLora(self) -> None:
    """Folds the adapters, if there are any, into the weights."""
    for adapters in base_layer.DescendantsOfType(self, lora.Lora):
      adapters.MergeInto(self.vars.Flatten())

  @property
  def can_decode(self) -> bool:
    return any(base_layer.Overrides(self, BaseTask, x) for x in ('Decode', 'DecodeWithTheta'))

  @property
  def input_generator(self) -> base_input_generator.BaseInputGenerator:
    return self.input

  @property
  def global_step(self) -> tf.Tensor:
    """The step that is being taken, or else the number of steps that its weights have had."""
    current = step_context.Current().step
    return tf.cast(self.clock.step if current is None else current, tf.int64)

  def _BatchSchema(self) -> schema.Schema:
    return {} if self.params.input is None else self.input.BatchSchema()

  def _BatchOrNext(self, input_batch: NestedMap | None) -> NestedMap:
    return self.input.GetPreprocessedInputBatch() if input_batch is None else input_batch


def _LearnersOf(train: hyperparams.Params) -> list[hyperparams.Params]:
  """The params of each learner that a task's `train` describes."""
  if train.learner is None:
    return [learner.Learner.Params().MergeCommonKeysFrom(train).Set(name='loss')]
  for name, entry in tree.Entries(train).items():
    if entry.origin.override and name in learner.Learner.Params():
      raise errors.BadValueError(
        f'{entry.origin.override} would have no effect, since train.learner is set. Set its {name}.'
      )
  listed = train.learner if isinstance(train.learner, list | tuple) else [train.learner]
  return [each.Copy().Set(name=each.name or 'loss') for each in listed]


def _DeclaresMeanOverRows(cls: type[BaseTask]) -> bool:
  """A declaration holds only for the loss of the class that made it."""
  for each in cls.__mro__:
    if 'LOSS_IS_MEAN_OVER_ROWS' in vars(each):
      return cls.LOSS_IS_MEAN_OVER_ROWS
    if not vars(each).keys().isdisjoint(_LOSS_METHODS):
      break
  return False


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
  def Params(
    cls, task_params: hyperparams.Params | None = None
  ) -> hyperparams.InstantiableParams[Self]:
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

  def __init__(self, params: hyperparams.Params, **task_args: weights.VariableFactory) -> None:
    super().__init__(params)
    p = self.params
    task = p.task.Copy().Set(name=p.task.name or p.name or 'task')
    self._task = task.Set(input=task.input if p.input is None else p.input).Instantiate(**task_args)

  def GetTask(self) -> BaseTask:
    return self._task

  @property
  def tasks(self) -> list[BaseTask]:
    return [self._task]
