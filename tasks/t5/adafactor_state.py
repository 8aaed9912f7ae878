"""Carrying Adafactor's state over from Mesh TensorFlow and T5X."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from zoo.core import errors, optimizer
from zoo.core.graph import weights
from zoo.core.importing.readers import TensorReader
from zoo.core.nn import freezing
from zoo.core.seq2seq.task import Seq2SeqTask
from zoo.tasks.t5.formats.base import TrainingCheckpoint


def Restore(
  checkpoint: TrainingCheckpoint, task: Seq2SeqTask, slots: Mapping[str, tf.Variable]
) -> None:
  """Fills the slots of every weight that trains, or else none.

  Our weights are laid out otherwise, and so factored otherwise. So each second moment is rebuilt
  whole, rearranged by its weight's rule, and factored again.
  """
  adafactor = task.learners[0].optimizer
  if not isinstance(adafactor, optimizer.XLAShardingAdafactor) or freezing.Frozen(task):
    raise errors.BadValueError(
      'task.pretrained.restore_optimizer needs Adafactor as train.optimizer, and no task.lora.'
    )
  layout, variables = checkpoint.Layout(task.model), task.vars
  reader, trained = layout.reader, {name.rpartition('/')[0] for name in slots}
  rules = [each for each in layout.rules if weights.Name(variables.GetItem(each.target)) in trained]
  sources = [source for rule in rules for source in rule.sources]
  problems = [
    f'the {what} of {source} is missing or misshapen'
    for source in sources
    for what in _Lacks(checkpoint, reader, source, bool(adafactor.params.beta1))
  ]
  if problems:
    raise errors.NotSupportedError('\n  '.join([f'Cannot load {checkpoint.name}:', *problems]))
  for rule in rules:
    variable = variables.GetItem(rule.target)
    shape = tuple(variable.shape)
    moments = [_SecondMoment(checkpoint, reader, source) for source in rule.sources]
    values = adafactor.SlotsForSecondMoment(rule.Forward(moments, shape))
    if adafactor.params.beta1:
      means = [reader.Get(checkpoint.SlotsOf(source).momentum) for source in rule.sources]
      values['Adafactor_m'] = rule.Forward(means, shape)
    for name, value in values.items():
      slots[f'{weights.Name(variable)}/{name}'].assign(value.astype(np.float32))


def _Lacks(
  checkpoint: TrainingCheckpoint, reader: TensorReader, weight: str, with_momentum: bool
) -> list[str]:
  names, shape, there = checkpoint.SlotsOf(weight), reader.shapes[weight], reader.shapes.get
  factors = [there(names.rows), there(names.columns)]
  found = {
    'second moment': there(names.whole) == shape or factors == [(size,) for size in sorted(shape)],
    'momentum': there(names.momentum) == shape or not with_momentum,
  }
  return [what for what, is_there in found.items() if not is_there]


def _SecondMoment(checkpoint: TrainingCheckpoint, reader: TensorReader, weight: str) -> np.ndarray:
  names, shape = checkpoint.SlotsOf(weight), reader.shapes[weight]
  if reader.shapes.get(names.whole) == shape:
    return reader.Get(names.whole).astype(np.float64)
  # The product of two tiny means would be lost in float32.
  rows, columns = (reader.Get(name).astype(np.float64) for name in (names.rows, names.columns))
  whole = np.outer(columns, rows / (rows.mean() or 1.0))
  row_axis = checkpoint.SQUARE_ROW_AXIS if shape[0] == shape[1] else np.argmax(shape)
  return whole.T if row_axis else whole
