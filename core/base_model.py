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
  """The results of decoding one data set.

  Attributes:
    decode_out_path: The text file to which the outputs were written.
    decode_out: All the (key, value) pairs that `PostProcessDecodeOut` returned.
  """

  decode_out_path: str
  decode_out: Sequence[tuple[int | str | bytes, str | bytes]]


class BaseTask(trainable.Trainable):
  """A model with its loss, its decoding and its training options.

  A subclass defines `ComputePredictions` and `ComputeLoss`. To decode, it also defines
  `DecodeWithTheta`, `CreateDecoderMetrics` and `PostProcessDecodeOut`.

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
    p.Define('input', None, "The params of the task's input generator. The registry sets them.")
    p.Define('encoder', None, 'The params of an encoder, for a subclass that has one.')
    p.Define('decoder', None, 'The params of a decoder, for a subclass that has one.')
    p.Define(
      'lora',
      None,
      'The params of LoRA (see zoo.core.lora), to freeze the weights and train adapters; None to '
      'train the weights.',
      validator=checks.TEMPLATE,
    )
    p.Define('train', options.TrainParams(), 'The options of training.')
    p.Define('eval', options.EvalParams(), 'The options of evaluation.')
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
    """Runs the model on a batch. A subclass defines this.

    Args:
      theta: The task's weights.
      input_batch: A batch from the input generator.

    Returns:
      Whatever `ComputeLoss` needs, usually a `NestedMap` of tensors.
    """
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputePredictions.')

  def ComputeLoss(
    self, theta: NestedMap, predictions: Any, input_batch: NestedMap
  ) -> tuple[Metrics, dict[str, tf.Tensor]]:
    """Computes the loss and the other metrics of a batch. A subclass defines this.

    Args:
      theta: The task's weights.
      predictions: What `ComputePredictions` returned.
      input_batch: The batch that it was given.

    Returns:
      A pair of dicts. The first maps each metric's name to its scalar (mean, weight), and must hold
      `loss`. The second holds any tensors that have a row for each example, and may be empty.
    """
    raise NotImplementedError(f'{type(self).__name__} does not implement ComputeLoss.')

  def DeriveScores(self, means: Mapping[str, float]) -> dict[str, float]:
    """Returns further scores, such as perplexity, given each metric's mean over a data set."""
    return {}

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[Metrics, dict[str, tf.Tensor]]:
    """Calls `ComputePredictions` and `ComputeLoss`, and returns the results of the second."""
    return self.ComputeLoss(theta, self.ComputePredictions(theta, input_batch), input_batch)

  def FProp(self, theta: NestedMap, input_batch: NestedMap) -> tuple[Metrics, dict[str, tf.Tensor]]:
    """Calls `FPropTower`, and adds the layers' auxiliary losses to each learner's loss.

    Returns:
      The two dicts of `ComputeLoss`. The metrics also hold `num_samples_in_batch`.
    """
    with reports.CollectOutputs() as outputs:
      reported, per_example = self.FPropTower(theta, input_batch)
      trainable.RequireWeights(self, reported)
      reported = trainable.WithAuxLosses(self, dict(reported), outputs)
    rows = base_input_generator.CountRows(input_batch)
    return {'num_samples_in_batch': (rows, 1.0), **reported}, per_example

  def FPropDefaultTheta(
    self, input_batch: NestedMap | None = None
  ) -> tuple[Metrics, dict[str, tf.Tensor]]:
    """Calls `FProp` with the task's own weights, by default on the input's next batch."""
    return self.FProp(self.theta, self._BatchOrNext(input_batch))

  def TrainStep(self, input_batch: NestedMap | None = None) -> dict[str, float]:
    """Takes one step of training, the same as the trainer takes.

    Args:
      input_batch: The batch to learn from. By default it is the next one of the task's input.

    Returns:
      The mean of each metric on that batch, by name.
    """
    self._stepper = self._stepper or standalone.Stepper(self, self._BatchSchema())
    means = self._stepper(self._BatchOrNext(input_batch), self.clock)
    taken, limit = self.clock.step + 1, self.params.train.max_steps
    self.clock = step_context.Clock(taken, taken / limit if limit else 0.0)
    return means

  def AdjustGradients(self, vars_gradients: NestedMap) -> NestedMap:
    """Lets a subclass change the gradients, after L1 and L2 penalties and before clipping.

    Args:
      vars_gradients: A `VarGrad` for each variable that a learner updates, structured like `vars`.

    Returns:
      A map of the same structure. By default it is the one given.
    """
    return vars_gradients

  def BProp(self) -> None:
    """Raises `errors.NotSupportedError`: call `TrainStep` in place of this method of Lingvo's."""
    raise errors.NotSupportedError(
      'There is no training op to build. In place of FPropDefaultTheta() and BProp(), call '
      'TrainStep(), which takes one step.'
    )

  def Decode(self, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Calls `DecodeWithTheta` with the task's own weights."""
    return self.DecodeWithTheta(self.theta, input_batch)

  def DecodeWithTheta(self, theta: NestedMap, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Computes the model's outputs for a batch, such as by beam search. A subclass defines this.

    Returns:
      Tensors by name, which `PostProcessDecodeOut` gets as NumPy arrays.
    """
    raise NotImplementedError(f'{type(self).__name__} does not implement Decode.')

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    """Returns new metrics, by name, for `PostProcessDecodeOut` to update over one data set."""
    return {'num_samples_in_batch': metrics.AverageMetric()}

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> Sequence[tuple[int | str | bytes, Any]] | None:
    """Updates the decoding metrics with one batch. It runs in Python, outside the graph.

    Args:
      decode_out_dict: The results of `Decode`, as NumPy arrays.
      decode_metrics_dict: The metrics from `CreateDecoderMetrics`.

    Returns:
      (key, value) pairs to write to the file of decoded outputs, or None.
    """
    return None

  def DecodeFinalize(self, decode_finalize_args: DecodeFinalizeArgs) -> None:
    """Runs when a data set has been decoded, and its outputs have been written."""

  def Inference(self) -> dict[str, tf.types.experimental.PolymorphicFunction]:
    """Returns what a SavedModel serves: a `tf.function` with an input signature, by name.

    Raises:
      errors.NotSupportedError: The subclass does not define it.
    """
    raise errors.NotSupportedError(
      f'{type(self).__name__} cannot be exported until it defines Inference().'
    )

  def CreateInput(self, params: hyperparams.Params) -> base_input_generator.BaseInputGenerator:
    """Builds an input generator that feeds this task, from the params of a data set."""
    return params.Instantiate()

  def TrainableVariables(self) -> NestedMap:
    """Returns the part of `vars` that is trainable and not frozen, from which learners choose."""
    frozen = freezing.Frozen(self)
    return self.vars.Filter(lambda var: var.trainable and weights.Name(var) not in frozen)

  def SetInitialWeights(self, data_dir: str) -> None:
    """Lets a subclass read weights from files in `data_dir`, once, at the start of a new run."""

  def _StartFromData(self, source: base_input_generator.BaseInputGenerator) -> bool:
    """May set weights from the training data at the start of a new run. Returns whether it did."""
    return False

  def MergeLora(self) -> None:
    """Adds the LoRA adapters, if there are any, into the weights that they adapt."""
    for adapters in base_layer.DescendantsOfType(self, lora.Lora):
      adapters.MergeInto(self.vars.Flatten())

  @property
  def can_decode(self) -> bool:
    """Whether the subclass defines `Decode` or `DecodeWithTheta`."""
    return any(base_layer.Overrides(self, BaseTask, x) for x in ('Decode', 'DecodeWithTheta'))

  @property
  def input_generator(self) -> base_input_generator.BaseInputGenerator:
    """The input generator that was built from `params.input`."""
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
    """Returns the params of a model whose task has the params `task_params`."""
    p = _ModelParams(cls)
    p.Define('name', getattr(task_params, 'name', ''), "The task's name.")
    p.Define('model', '', "The model's registry key.")
    p.Define('task', task_params, 'The params of the task.')
    p.Define('input', None, "The params of the data set, which becomes the task's input.")
    p.Define(
      'train',
      getattr(task_params, 'train', None),
      'The options of training: the same object as task.train.',
    )
    devices = hyperparams.Params()
    devices.Define(
      'devices',
      [],
      "The devices to train on, such as ['GPU:0', 'GPU:1']; empty for every GPU, or else the CPU.",
    )
    p.Define('cluster', devices, 'Where the model trains.')
    return p

  def __init__(self, params: hyperparams.Params, **task_args: weights.VariableFactory) -> None:
    super().__init__(params)
    p = self.params
    task = p.task.Copy().Set(name=p.task.name or p.name or 'task')
    self._task = task.Set(input=task.input if p.input is None else p.input).Instantiate(**task_args)

  def GetTask(self) -> BaseTask:
    """Returns the task."""
    return self._task

  @property
  def tasks(self) -> list[BaseTask]:
    """A list that holds the one task."""
    return [self._task]
