"""Finding where a step stops being finite."""

import collections
import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import tensorflow as tf

from zoo.core import base_layer, base_model
from zoo.core.base_input_generator import Batch
from zoo.core.graph import seeds, step_context, weights
from zoo.core.nested_map import NestedMap

_LISTED_LINES = 20

_P = ParamSpec('_P')
_Result = TypeVar('_Result')


def Explain(task: base_model.BaseTask, batch: Batch, clock: step_context.Clock) -> str:
  """Replays a batch eagerly, and names the first layer that fails and the batch's lines."""
  lines = collections.defaultdict(list)
  for record in batch.origins():
    lines[record.source].append(record.line)
  places = [
    f'{source}, lines {", ".join(map(str, sorted(numbers)[:_LISTED_LINES]))}'
    + (f' and {len(numbers) - _LISTED_LINES} more' if len(numbers) > _LISTED_LINES else '')
    for source, numbers in lines.items()
  ]
  return _FirstFault(task, batch.features, clock) + (
    f'\nThe batch is from {"; ".join(places)}.' if places else ''
  )


def _FirstFault(task: base_model.BaseTask, features: NestedMap, clock: step_context.Clock) -> str:
  features = features.Transform(tf.convert_to_tensor)
  for key, value in features.FlattenItems():
    if not _IsFinite(value):
      return f'The input {key} is not finite.'
  entered: list[base_layer.BaseLayer] = []
  failed: list[base_layer.BaseLayer] = []
  context = step_context.Pass(
    clock, seeds.Pair(task.params.random_seed or 0, clock.step, 0), do_eval=False
  )
  with (
    _Watched(task, entered, failed),
    context,
    step_context.Open(updates=[]),
    tf.GradientTape() as tape,
  ):
    reported, _ = task.FProp(task.theta, features)
    # A multi-task model reports no loss for its idle tasks.
    losses = [reported[each.loss_name][0] for each in task.learners if each.loss_name in reported]
    loss = sum(tf.cast(each, tf.float32) for each in losses)
  if failed:
    return f'The first layer whose output is not finite is {failed[0].path}.'
  if not _IsFinite(loss):
    return f'Every layer gives finite outputs, but the loss of {task.path} is {float(loss)}.'
  variables = task.TrainableVariables().Flatten()
  faulty = {
    weights.Name(var)
    for var, grad in zip(variables, tape.gradient(loss, variables), strict=True)
    if grad is not None and not _IsFinite(tf.convert_to_tensor(grad))
  }
  for layer in [*reversed(entered), task]:
    if names := faulty & set(map(weights.Name, layer.vars.Flatten())):
      return f'The first layer whose gradient is not finite is {layer.path}, at {min(names)}.'
  return 'Each gradient is finite, but their norm overflows.'


@contextlib.contextmanager
def _Watched(
  task: base_model.BaseTask, entered: list[base_layer.BaseLayer], failed: list[base_layer.BaseLayer]
) -> Iterator[None]:
  """Wraps, on each layer of the task, every method that takes `theta`."""

  def Watch(
    layer: base_layer.BaseLayer, method: Callable[_P, _Result], *args: _P.args, **kwargs: _P.kwargs
  ) -> _Result:
    entered.append(layer)
    outputs = method(*args, **kwargs)
    if not all(map(_IsFinite, tf.nest.flatten(outputs))):
      failed.append(layer)
    return outputs

  wrapped = [
    (layer, name)
    for layer in list(base_layer.Descendants(task))[1:]
    for name, method in inspect.getmembers(type(layer), inspect.isfunction)
    if name[0].isupper() and list(inspect.signature(method).parameters)[1:2] == ['theta']
  ]
  for layer, name in wrapped:
    setattr(layer, name, functools.partial(Watch, layer, getattr(layer, name)))
  try:
    yield
  finally:
    for layer, name in wrapped:
      delattr(layer, name)


def _IsFinite(x: Any) -> bool:
  return not (tf.is_tensor(x) and x.dtype.is_floating) or bool(tf.reduce_all(tf.math.is_finite(x)))
