"""Tasks that read records through a codec, and so can predict from raw input."""

from zoo.core.codec_task.classifying import ClassifyingTask
from zoo.core.codec_task.generating import GeneratingTask
from zoo.core.codec_task.readout import Prediction, Readout
from zoo.core.codec_task.task import CodecTask

__all__ = ['ClassifyingTask', 'CodecTask', 'GeneratingTask', 'Prediction', 'Readout']
