"""Tasks that read records through a codec, and so can predict from raw input."""

from typing import TYPE_CHECKING

from zoo.core.codec_task.readout import Prediction, Readout
from zoo.core.system import deferred

if TYPE_CHECKING:
  from zoo.core.codec_task.classifying import ClassifyingTask
  from zoo.core.codec_task.generating import GeneratingTask
  from zoo.core.codec_task.loss_terms import Distillation, RDrop
  from zoo.core.codec_task.task import CodecTask
else:
  __getattr__ = deferred.Exports(
    __name__,
    {
      'ClassifyingTask': 'classifying',
      'CodecTask': 'task',
      'Distillation': 'loss_terms',
      'GeneratingTask': 'generating',
      'RDrop': 'loss_terms',
    },
  )

__all__ = [
  'ClassifyingTask',
  'CodecTask',
  'Distillation',
  'GeneratingTask',
  'Prediction',
  'RDrop',
  'Readout',
]
