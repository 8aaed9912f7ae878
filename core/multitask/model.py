"""`MultiTaskModel`: several tasks that train in turn and may share weights."""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Self, TypeVar, cast

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import (
  base_input_generator,
  base_layer,
  base_model,
  codec_task,
  errors,
  hyperparams,
  learner,
  metrics,
  task_scheduler,
)
from zoo.core.config import checks, tree
from zoo.core.graph import schema, weights
from zoo.core.multitask import batches, turns
from zoo.core.nested_map import NestedMap
from zoo.core.nn import freezing

_Tensors = TypeVar('_Tensors')
_ROWS = 'num_samples_in_batch'
_OF_THE_TASKS = ('pretrained', 'lora', 'encoder', 'decoder', 'r_drop', 'distillation')


class _TaskMetrics(metrics.AverageMetric):
  """Counts a pass's rows, and holds every task's decoder metrics, tables and samples included."""

  def __init__(self, by_task: Mapping[str, dict[str, metrics.BaseMetric]]) -> None:
    super().__init__()
    self.by_task = by_task


class MultiTaskModel(codec_task.CodecTask):
  """Tasks of which a scheduler picks one for each step. To the trainer it is one task.

  Each task learns with the optimizer and the rate of its own `train`, and has slots of its own for
  a shared variable. The model's `train` and `eval` have the limits, the intervals and all the rest.
  A task's metrics are reported as `<task>/<metric>`.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(name='multitask', codec=batches.TaskCodecs.Params())
    p.Define(
      'task_params',
      hyperparams.Params(),
      "A Params that holds, under each task's name, the params of that task.",
    )
    p.Define(
      'task_probs',
      hyperparams.Params(),
      "A Params that holds, under each task's name, its relative probability of training at a "
      'step. If it is empty, all are equal.',
    )
    p.Define(
      'task_schedule',
      None,
      'The params of a task scheduler, to use in place of task_probs.',
      validator=checks.TEMPLATE,
    )
    p.Define(
      'variable_renaming_rules',
      None,
      "Shares variables between tasks. Each rule is a regex and a '%s' format, and the first that "
      'matches the start of a name, such as a/encoder/w/var, renames it. Variables that get the '
      'same name are one.',
    )
    p.Define(
      'share_vocabulary',
      True,
      "The tasks' tokenizers learn from the texts of all, and must be equal, as shared embeddings "
      'need.',
    )
    p.Define(
      'assets_dir',
      '',
      'The folder that holds a folder of assets for each task. The trainer sets this.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    _RefuseWhatCannotApply(params)
    super().__init__(params)
    self._shared: dict[str, tf.Variable] = {}
    self._rules = self._RenamingRules()
    self._unused_rules = [pattern for pattern, _ in self._rules]
    self.CreateChildren('by_name', {name: self.ParamsOf(name) for name in self.task_names})
    if self._unused_rules:
      raise errors.BadValueError(
        f'No variable is renamed by {self._unused_rules[0]!r}. --mode=inspect_model lists the '
        f'names, from which rules leave out the first part, {self.params.name}/.'
      )
    self.CreateChild('task_schedule', self._ScheduleParams())
    self._RequireTasks(self.task_schedule.tasks, 'The scheduler')
    for name, task in self.by_name.items():
      _RefuseWhatCannotTakeTurns(name, task)
      if isinstance(task, codec_task.CodecTask):
        self.codec.Add(name, task.codec)
    if self.params.input is not None:
      self._Connect(self.input)

  @property
  def task_names(self) -> list[str]:
    """The names of the tasks, sorted."""
    return sorted(self.params.task_params.GetKeys())

  @property
  def tasks(self) -> list[base_model.BaseTask]:
    """The tasks, in the order of `task_names`."""
    return [self.by_name[name] for name in self.task_names]

  def GetTask(self, task_name: str) -> base_model.BaseTask:
    """Returns one of the tasks, which computes with the model's variables.

    Raises:
      errors.BadValueError: There is no task of that name.
    """
    self._RequireTasks([task_name], 'The caller')
    return self.by_name[task_name]

  def ParamsOf(self, task_name: str) -> hyperparams.Params:
    """Returns a copy of one task's params, as the model builds it."""
    p = self.params
    own = p.task_params.Get(task_name).Copy().Set(name=task_name)
    folder = os.path.join(p.assets_dir, task_name) if p.assets_dir else ''
    return tree.SetEverywhere(own, 'assets_dir', folder)

  def CreateInput(self, params: hyperparams.Params) -> base_input_generator.BaseInputGenerator:
    return self._Connect(params.Instantiate())

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    """Runs the task that the batch is for. `loss` is that task's; other tasks' metrics weigh 0."""

    def Metrics(name: str) -> base_model.Metrics:
      reported, _ = self.by_name[name].FProp(theta.by_name[name], input_batch.features[name])
      return {key: (value, weight) for key, (value, weight) in reported.items() if key != _ROWS}

    by_task = self._OnActiveTask(input_batch, Metrics)
    reported = {f'{name}/{key}': x for name, own in by_task.items() for key, x in own.items()}
    losses = [reported[self._LossName(name)][0] for name in by_task]
    loss = tf.add_n([tf.reshape(tf.cast(each, tf.float32), []) for each in losses])
    return reported | {'loss': (loss, tf.size(input_batch.is_for.Flatten()[0]))}, {}

  def Decode(self, input_batch: NestedMap) -> dict[str, tf.Tensor]:
    """Decodes with the task that the batch is for. Returns `is_for.<task>` and `<task>/<key>`."""

    def Decoded(name: str) -> dict[str, tf.Tensor]:
      task = self.by_name[name]
      return dict(task.Decode(input_batch.features[name])) if task.can_decode else {}

    by_task = self._OnActiveTask(input_batch, Decoded)
    out = {f'{name}/{key}': x for name, own in by_task.items() for key, x in own.items()}
    return out | {f'is_for.{name}': flags for name, flags in input_batch.is_for.items()}

  @property
  def can_decode(self) -> bool:
    """Whether any of the tasks can decode."""
    return any(task.can_decode for task in self.tasks)

  def CreateDecoderMetrics(self) -> dict[str, metrics.BaseMetric]:
    by_task = {name: x.CreateDecoderMetrics() for name, x in self.by_name.items() if x.can_decode}
    scores = {
      f'{name}/{key}': _Score(metric)
      for name, own in by_task.items()
      for key, metric in own.items()
      if key != _ROWS
    }
    return {_ROWS: _TaskMetrics(by_task), **scores}

  def PostProcessDecodeOut(
    self, decode_out_dict: dict[str, np.ndarray], decode_metrics_dict: dict[str, metrics.BaseMetric]
  ) -> list[tuple[str, str]]:
    held, pairs = cast(_TaskMetrics, decode_metrics_dict[_ROWS]), []
    for name, measured in held.by_task.items():
      flags = decode_out_dict.get(f'is_for.{name}', [False])
      if flags[0]:
        held.Update(len(flags))
        prefix, items = f'{name}/', decode_out_dict.items()
        own = {key.removeprefix(prefix): x for key, x in items if key.startswith(prefix)}
        kept = self.by_name[name].PostProcessDecodeOut(own, measured) or ()
        pairs += [(f'{prefix}{key}', value) for key, value in kept]
    return pairs

  def DeriveScores(self, means: Mapping[str, float]) -> dict[str, float]:
    """Returns the tasks' derived scores and, as `loss`, the unweighted mean of their losses."""
    losses = [means[key] for key in map(self._LossName, self.task_names) if key in means]
    derived = {'loss': sum(losses) / len(losses)}
    for name, task in self.by_name.items():
      prefix = f'{name}/'
      if own := {key.removeprefix(prefix): x for key, x in means.items() if key.startswith(prefix)}:
        derived |= {prefix + key: x for key, x in task.DeriveScores(own).items()}
    return derived

  def Inference(self) -> dict[str, tf.types.experimental.PolymorphicFunction]:
    """Raises `errors.BadValueError`: export one task at a time, with `zoo.ExtractTask`."""
    raise batches.NeedsOneTask()

  def TrainableVariables(self) -> NestedMap:
    own = {name: task.TrainableVariables() for name, task in self.by_name.items()}
    return NestedMap(by_name=NestedMap(own))

  def SetInitialWeights(self, data_dir: str) -> None:
    """Loads pretrained tasks. A shared variable starts as the first of them, by name, has it."""
    for name in reversed(self.task_names):
      task, own = self.by_name[name], self.ParamsOf(name)
      if getattr(own, 'pretrained', None) is not None:
        loaded, _ = own.pretrained.Instantiate().Load(own, self.params.random_seed or 0)
        for variable, value in zip(task.vars.Flatten(), loaded.vars.Flatten(), strict=True):
          variable.assign(value)
      task.SetInitialWeights(data_dir)

  def _StartFromData(self, source: base_input_generator.BaseInputGenerator) -> bool:
    started = [task._StartFromData(source.inputs[name]) for name, task in self.by_name.items()]
    return any(started)

  def _BatchSchema(self) -> schema.Schema:
    return {} if self.params.input is None else self.input.BatchSchema()

  def _LossName(self, task_name: str) -> str:
    return f'{task_name}/{self.by_name[task_name].learners[0].loss_name}'

  def _OnActiveTask(
    self, input_batch: NestedMap, compute: Callable[[str], _Tensors]
  ) -> dict[str, _Tensors]:
    """In a graph, the idle tasks give zeros. In an eager call they are left out."""
    flags = input_batch.is_for.items()
    if tf.executing_eagerly():
      return {name: compute(name) for name, is_for in flags if is_for[0]}
    return {name: turns.IfActive(x[0], functools.partial(compute, name)) for name, x in flags}

  def _LearnerParams(self) -> list[hyperparams.Params]:
    made: list[hyperparams.Params] = []
    for name in self.task_names:
      for own in base_model._LearnersOf(self.params.task_params.Get(name).train):
        if own.cls is not learner.Learner:
          raise errors.NotSupportedError(f'The task {name} cannot learn with a {own.cls.__name__}.')
        each = hyperparams.CopyFieldsTo(own, turns.TaskLearner.Params())
        loss_name = f'{name}/{own.loss_name or own.name}'
        made.append(each.Set(name=f'{name}_{own.name}', task_name=name, loss_name=loss_name))
    return made

  def _ScheduleParams(self) -> hyperparams.Params:
    p = self.params
    if p.task_schedule is None:
      chances = sorted(p.task_probs.IterParams()) or [(name, 1.0) for name in self.task_names]
      return task_scheduler.ConstantScheduler.Params().Set(task_probs=chances)
    if len(p.task_probs):
      raise errors.BadValueError('Set task_probs or task_schedule, not both.')
    return p.task_schedule

  def _Connect(self, source: batches.MultiTaskInput) -> batches.MultiTaskInput:
    self._RequireTasks(list(source.inputs), 'A data set')
    source.Serve(self.codec, self.task_schedule, self.params.share_vocabulary)
    return source

  def _RequireTasks(self, names: Sequence[str], who: str) -> None:
    for name in names:
      if name not in self.task_names:
        raise errors.BadValueError(
          f'{who} names the task {name}, but the tasks are: {", ".join(self.task_names)}.'
        )

  def _RenamingRules(self) -> Sequence[tuple[str, str]]:
    return self.params.variable_renaming_rules or ()

  def _ChildSite(self, name: str, scoped: bool = True) -> base_layer._Site:
    site = super()._ChildSite(name, scoped)
    if name != 'by_name':
      return site
    return attrs.evolve(site, factory=functools.partial(self._SharedVariable, site.factory))

  def _SharedVariable(
    self, factory: weights.VariableFactory, spec: weights.VariableSpec
  ) -> tf.Variable:
    """The variable that has this spec's name after renaming. The first to ask for it makes it."""
    scope = '/'.join(self._Scopes()) + '/'
    name = spec.name.removeprefix(scope)
    for pattern, template in self._rules:
      try:
        if match := re.match(pattern, name):
          name = template % match.groups()
          self._unused_rules = [each for each in self._unused_rules if each != pattern]
          break
      except (re.error, TypeError) as error:
        raise errors.BadValueError(
          f"({pattern!r}, {template!r}) is not a regex and a '%s' for each group: {error}."
        ) from None
    if not name.endswith('/var'):
      raise errors.BadValueError(f'A rule renames {spec.name} to {name}, which must end in /var.')
    if name not in self._shared:
      self._shared[name] = factory(attrs.evolve(spec, name=scope + name))
    if tuple(self._shared[name].shape) != spec.shape:
      raise errors.BadValueError(
        f'{spec.name} has the shape {spec.shape}, so it cannot share {name}, which has '
        f'{tuple(self._shared[name].shape)}.'
      )
    return self._shared[name]


class _Score(metrics.BaseMetric):
  """A task's metric without its tables, whose files would have the names of another task's."""

  def __init__(self, metric: metrics.BaseMetric) -> None:
    self._metric = metric

  @property
  def value(self) -> float | None:
    return self._metric.value

  def Summary(self, name: str) -> tf.compat.v1.Summary:
    return self._metric.Summary(name)


def _RefuseWhatCannotTakeTurns(name: str, task: base_model.BaseTask) -> None:
  if freezing.Frozen(task) or base_layer.Overrides(task, base_model.BaseTask, 'AdjustGradients'):
    raise errors.NotSupportedError(
      f'The task {name} has LoRA, a frozen model or AdjustGradients, which a multi-task model '
      'cannot train.'
    )
  for layer in base_layer.Descendants(task):
    if base_layer.Overrides(layer, base_layer.BaseLayer, 'PostTrainingStepUpdate'):
      raise errors.NotSupportedError(
        f'{type(layer).__name__} in the task {name} defines PostTrainingStepUpdate, which would '
        "also run after the other tasks' steps. A multi-task model cannot train it."
      )


def _RefuseWhatCannotApply(p: hyperparams.Params) -> None:
  tasks = dict(p.task_params.IterParams())
  if not tasks or not all(
    base_layer.IsLayerParams(each) and issubclass(each.cls, base_model.BaseTask)
    for each in tasks.values()
  ):
    raise errors.BadValueError("task_params must define each task's name, with that task's params.")
  of_learners = hyperparams.Params()
  learner.Learner.DefineOptions(of_learners)
  defaults = p.cls.Params()
  for key in (*_OF_THE_TASKS, *(f'train.{name}' for name in ('learner', *of_learners.GetKeys()))):
    if not tree.Equal(p.Get(key), defaults.Get(key)):
      raise errors.BadValueError(
        f"A multi-task model's own {key} would have no effect. Set task.task_params.<task>.{key}."
      )
  if any(each.train.init_from for each in (p, *tasks.values())) or any(
    each.train.init_from_checkpoint_rules for each in tasks.values()
  ):
    raise errors.NotSupportedError(
      "A multi-task model starts from other weights by its tasks' `pretrained`, or by its own "
      'train.init_from_checkpoint_rules.'
    )
  for name, each in tasks.items():
    importer = getattr(each, 'pretrained', None)
    if importer is not None and any(x.origin.override for x in tree.Entries(importer).values()):
      raise errors.NotSupportedError(
        f"The task {name} has its source's shape already. Change its `pretrained` in the class."
      )
