"""The import engine: it checks a whole mapping first, then makes each variable from its tensors."""

import abc
import collections
import functools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

import attrs
import einops
import numpy as np
import tensorflow as tf

from zoo.core import base_layer, base_model, codec_task, errors, hyperparams
from zoo.core.config import checks
from zoo.core.graph import weights
from zoo.core.importing.readers import TensorReader
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Source
from zoo.core.nn import freezing


@attrs.frozen
class Layout:
  """How one checkpoint maps to one model.

  Attributes:
    reader: The checkpoint.
    rules: One for each variable that it fills.
    ignored: Regexes that match, whole, the tensors that may go unused.
    fresh: Regexes that match the starts of theta paths that may go unfilled, as of a new head.
  """

  reader: TensorReader
  rules: Sequence[Rule]
  ignored: Sequence[str] = ()
  fresh: Sequence[str] = ()


@attrs.frozen
class Report:
  """What an import did. Print it to see every name.

  Attributes:
    mapped: By the theta path of each variable that was filled, the names of its source tensors.
    ignored: The names of the tensors that were not used.
    fresh: The theta paths of the variables that were initialized at random.
  """

  mapped: dict[str, tuple[str, ...]]
  ignored: list[str]
  fresh: list[str]

  def __str__(self) -> str:
    lines = [
      f'{len(self.mapped)} variables mapped, {len(self.fresh)} left fresh, {len(self.ignored)} '
      'tensors ignored.'
    ]
    lines += [
      f'mapped   {target} <- {", ".join(sources)}' for target, sources in self.mapped.items()
    ]
    return '\n'.join(
      [
        *lines,
        *(f'fresh    {path}' for path in self.fresh),
        *(f'ignored  {name}' for name in self.ignored),
      ]
    )


@attrs.frozen
class HubModel:
  """A task as Transformers would have it.

  Attributes:
    rules: The import rules, under the names that `save_pretrained` uses.
    files: All but the weights, by name: bytes, or what is written as JSON.
    notes: What a user should be told.
    constants: Further tensors, which no variable holds.
  """

  rules: Sequence[Rule]
  files: Mapping[str, Any]
  notes: Sequence[str] = ()
  constants: Mapping[str, np.ndarray] = attrs.Factory(dict)


def Check(layout: Layout, outline: base_layer.BaseLayer, name: str) -> Report:
  """Raises one error with every problem, unless each variable is filled and each tensor used."""
  there, variables, added = layout.reader.shapes, outline.vars, freezing.AddedNames(outline)
  here = {path: tuple(var.shape) for path, var in variables.FlattenItems()}
  problems = []
  for rule in layout.rules:
    absent = [source for source in rule.sources if source not in there]
    problems += [f'{source} is missing; it should fill {rule.target}' for source in absent]
    if rule.target not in here:
      problems.append(f'{rule.target} has a rule but is not a variable of the model')
    elif not absent and not _Fits(rule, [there[x] for x in rule.sources], here[rule.target]):
      given = ', '.join(f'{source} {there[source]}' for source in rule.sources)
      problems.append(f'{given} does not fit {rule.target} {here[rule.target]}')
  counts = collections.Counter(rule.target for rule in layout.rules)
  problems += [f'{target} has {count} rules' for target, count in counts.items() if count > 1]
  fresh = [
    path
    for path, var in variables.FlattenItems()
    if path not in counts and weights.Name(var) not in added
  ]
  problems += [
    f'{path} has no rule to fill it'
    for path in fresh
    if not any(re.match(each, path) for each in layout.fresh)
  ]
  ignored = sorted(there.keys() - {source for rule in layout.rules for source in rule.sources})
  problems += [
    f'{source} is not used by any rule'
    for source in ignored
    if not any(re.fullmatch(each, source) for each in layout.ignored)
  ]
  if problems:
    raise errors.BadValueError('\n  '.join([f'Cannot load {name}:', *problems]))
  return Report({rule.target: rule.sources for rule in layout.rules}, ignored, fresh)


def _Fits(rule: Rule, source_shapes: Sequence[tuple[int, ...]], shape: tuple[int, ...]) -> bool:
  weightless = [np.empty(each, np.dtype([])) for each in source_shapes]
  try:
    return rule.Forward(weightless, shape).shape == shape
  except (einops.EinopsError, ValueError, IndexError):
    return False


def Readers(
  outline: base_layer.BaseLayer, layout: Layout, name: str
) -> tuple[dict[str, Callable[[], np.ndarray]], Report]:
  """Checks a layout, and returns what reads each variable, by name and from the largest down."""
  report, specs = Check(layout, outline, name), outline.vars
  pairs = [(specs.GetItem(rule.target), rule) for rule in layout.rules]
  pairs.sort(key=lambda pair: -math.prod(pair[0].shape))
  return {
    spec.name: functools.partial(_Value, spec, rule, layout.reader, name) for spec, rule in pairs
  }, report


def Instantiate(
  params: hyperparams.Params,
  layout_for: Callable[[Any], Layout],
  name: str,
  seed: int | None = None,
) -> tuple[Any, Report]:
  """Builds a layer or a task with a checkpoint's weights.

  Args:
    params: The params of what to build.
    layout_for: Maps the abstract model, which has shapes but no weights, to its `Layout`.
    name: What to call the checkpoint in messages.
    seed: The seed for the variables that the layout leaves `fresh`.

  Returns:
    The layer, and the `Report` of the import.

  Raises:
    errors.BadValueError: The layout does not fit. The message lists each variable that is not
      filled, each tensor that is not used, and each shape that differs.
    errors.NotSupportedError: The weights are quantized.
  """
  outline = base_layer.Outline(params)
  readers, report = Readers(outline, layout_for(outline), name)
  specs = weights.ByName(outline.vars)
  # A tensor is in memory several times while it is read, so the largest go first.
  loaded = {each: weights.FromValue(specs[each], read()) for each, read in readers.items()}

  def Factory(spec: weights.VariableSpec) -> tf.Variable:
    return loaded[spec.name] if spec.name in loaded else weights.RandomValues(seed)(spec)

  return params.Instantiate(variable_factory=Factory), report


def _Value(spec: weights.VariableSpec, rule: Rule, reader: TensorReader, name: str) -> np.ndarray:
  value = rule.Forward([reader.Get(each) for each in rule.sources], spec.shape)
  if spec.dtype.is_floating and value.dtype.kind in 'biu':
    raise errors.NotSupportedError(
      f'Cannot load {name}: {rule.sources[0]} holds {value.dtype}. Quantized weights are not '
      'supported.'
    )
  return value


class Importer(hyperparams.Configurable):
  """One family's knowledge of other programs' formats. It goes in `task.pretrained`.

  Attributes:
    MODEL_TYPES: The values of `model_type` in a `config.json` that it loads, for messages.
  """

  MODEL_TYPES: ClassVar[Collection[str]] = ()

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'source',
      '',
      'The pretrained model: a folder, or a name on the Hugging Face hub.',
      validator=checks.That(bool, 'set'),
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    self.source = Source(self.params.source)

  @classmethod
  @abc.abstractmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    """Returns the default params of the task that suits `source`; None for another family's."""

  @abc.abstractmethod
  def Configure(self, task_params: hyperparams.Params) -> None:
    """Writes the source's architecture and tokenizer into a task's params, and nothing else."""

  @abc.abstractmethod
  def LayoutFor(self, task: Any) -> Layout:
    """Returns how the source's tensors fill `task`, an abstract model that `Configure` shaped."""

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> HubModel | None:
    """Returns what `--format=huggingface` writes for `task`; None for another family's task."""
    return None

  def RestoreOptimizer(self, task: base_model.BaseTask, slots: Mapping[str, tf.Variable]) -> int:
    """Fills the optimizer's `slots` from the source, if the params ask for that.

    Returns:
      The step at which training starts. By default nothing is filled, and it is 0.
    """
    return 0

  def Load(
    self, task_params: hyperparams.Params, seed: int | None = None
  ) -> tuple[codec_task.CodecTask, Report]:
    """Builds a task with the source's weights, and returns it with the `Report` of the import.

    Args:
      task_params: Params that `Configure` has shaped.
      seed: The seed for the variables that the source lacks.
    """
    return Instantiate(task_params, self.LayoutFor, self.source.name, seed)
