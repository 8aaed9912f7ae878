"""The parts from which tasks make what `Inference` returns."""

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

import attrs
import tensorflow as tf

from zoo.core import data
from zoo.core.data import uncached
from zoo.core.graph import specs, step_context
from zoo.core.nested_map import NestedMap
from zoo.core.serving import graph_text

DEFAULT, IDS = 'serving_default', 'ids'

Outputs = dict[str, tf.Tensor]
Function: TypeAlias = tf.types.experimental.PolymorphicFunction


@attrs.frozen
class TextForm:
  """How a task answers raw text within a graph.

  Attributes:
    answer: Maps a [B] tensor for each field of a record to the outputs, among which is `text` or
      `label`: that of the best prediction.
    num_texts: How many fields a record has.
    resources: The tokenizers and tables that `answer` uses.
  """

  answer: Callable[..., Outputs]
  num_texts: int
  resources: Sequence[tf.Module]


class Servable(Protocol):
  """What signatures are made from: a `CodecTask`."""

  codec: data.Codec
  clock: step_context.Clock

  @property
  def theta(self) -> NestedMap: ...

  def Serve(self, theta: NestedMap, input_batch: NestedMap) -> Outputs: ...

  def TextForm(self) -> TextForm: ...


class Signatures(dict[str, Function]):
  """Functions by name, with the tables that they use and what a user should be told of them."""

  def __init__(self, functions: Mapping[str, Function]) -> None:
    super().__init__(functions)
    self.resources: list[tf.Module] = []
    self.notes: list[str] = []


def Of(task: Servable) -> Signatures:
  """A `CodecTask`'s signatures: on raw text if it has a `TextForm`, and on ids."""
  made = Signatures({IDS: OnArrays(task)})
  try:
    form = task.TextForm()
  except graph_text.NoGraphFormError as reason:
    made[DEFAULT] = made[IDS]
    made.notes.append(
      f'{DEFAULT} takes ids or other arrays, not text, since {reason}. Any vocabulary is in '
      'assets.extra.'
    )
    return made
  made[DEFAULT] = _OnText(form, task.clock)
  made.resources += form.resources
  return made


def TextNames(count: int) -> list[str]:
  return ['text', *(f'text_{i}' for i in range(1, count))]


def Named(features: NestedMap) -> dict[str, tf.Tensor]:
  """A batch's arrays, in order, by the last parts of their paths: `ids`, `ids_1` and so on."""
  paths = [path for path, _ in features.FlattenItems()]
  names: dict[str, str] = {}
  seen = collections.Counter[str]()
  for path in sorted(paths, key=lambda path: '[' in path):
    leaf = path.rpartition('.')[2]
    names[path] = f'{leaf}_{seen[leaf]}' if seen[leaf] else leaf
    seen[leaf] += 1
  return {names[path]: value for path, value in features.FlattenItems()}


def BestIds(found: Outputs) -> tf.RaggedTensor:
  """The best hypothesis of each row of a search's results."""
  return tf.RaggedTensor.from_tensor(found['ids'][:, 0], tf.cast(found['lengths'][:, 0], tf.int64))


def _OnText(form: TextForm, clock: step_context.Clock) -> Function:
  def Answer(*texts: tf.Tensor) -> Outputs:
    with step_context.Evaluating(clock):
      outputs = form.answer(*texts)
    blank = functools.reduce(tf.logical_and, map(graph_text.IsBlank, texts))
    return {name: tf.compat.v1.where(blank, tf.zeros_like(x), x) for name, x in outputs.items()}

  specs = [tf.TensorSpec([None], tf.string, name) for name in TextNames(form.num_texts)]
  return tf.function(Answer, input_signature=specs, autograph=False)


def OnArrays(task: Servable) -> Function:
  """A signature that takes those arrays of the codec's batch that the model reads."""
  sample = next(uncached.Batches(task.codec, task.codec.SampleInputs()))
  by_name = {
    name: tf.TensorSpec.from_spec(spec, name)
    for name, spec in Named(specs.Signature(task.codec.BatchSchema(), sample)).items()
  }

  def Taking(names: Sequence[str]) -> Function:
    def Serve(*arrays: tf.Tensor) -> Outputs:
      given = dict(zip(names, arrays, strict=True))
      with step_context.Evaluating(task.clock):
        return task.Serve(task.theta, sample.Pack([given.get(name) for name in by_name]))

    return tf.function(Serve, input_signature=[by_name[name] for name in names], autograph=False)

  whole = Taking(list(by_name))
  inputs = whole.get_concrete_function().inputs
  read = [name for name, tensor in zip(by_name, inputs, strict=False) if tensor.consumers()]
  return whole if len(read) == len(by_name) else Taking(read)
