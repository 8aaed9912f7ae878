"""Loading T5 from any of its three formats."""

import functools
import logging
from collections.abc import Mapping
from typing import Self

import tensorflow as tf

from zoo.core import base_model, data, errors, hyperparams
from zoo.core.importing import engine
from zoo.core.importing.source import Source
from zoo.core.seq2seq.task import Seq2SeqTask
from zoo.core.training.step import UsesDtype
from zoo.tasks.t5 import adafactor_state, exporter, recipes
from zoo.tasks.t5.formats import base, hugging_face, mesh, t5x
from zoo.tasks.t5.tokenizer import EOS_ID

_log = logging.getLogger(__name__)
_FORMATS = (hugging_face.HuggingFace, mesh.Mesh, t5x.T5x)
# Tables are padded to a multiple of 128 rows, beyond the tokenizer's ids.
_MOST_SPARE_ROWS = 256


class Importer(engine.Importer):
  """T5 1.0 and 1.1, FLAN-T5 and mT5, from Hugging Face, Mesh TensorFlow or T5X."""

  MODEL_TYPES = ('t5', 'mt5')

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('restore_optimizer', False, "Resumes from the source's step and Adafactor state.")
    return p

  @classmethod
  def TaskFor(cls, source: Source) -> hyperparams.Params | None:
    checkpoint = _Find(source)
    return None if checkpoint is None else recipes.T5(checkpoint.Shape())

  @classmethod
  def Describe(cls, task: base_model.BaseTask) -> engine.HubModel | None:
    return exporter.Describe(task)

  def Configure(self, task_params: hyperparams.Params) -> None:
    shape, codec = self._checkpoint.Shape(), task_params.codec
    found = self._checkpoint.Tokenizer()
    # A vocabulary that the model's class names stands in for one that the source lacks.
    if found.Instantiate().is_ready or not codec.tokenizer.path:
      codec.tokenizer = found
    shape.WriteTo(task_params)

  def LayoutFor(self, task: Seq2SeqTask) -> engine.Layout:
    if task.codec.target_tokenizer.is_ready:
      _CheckVocabulary(task.codec.target_tokenizer, task.params.vocab_size)
    if UsesDtype(task, tf.float16):
      _log.warning(
        'Released T5 models have activations beyond the range of float16, so the outputs of %s '
        'may be NaN. Set task.fprop_dtype to bfloat16 or float32.',
        self.source.name,
      )
    return self._checkpoint.Layout(task.model)

  def RestoreOptimizer(self, task: base_model.BaseTask, slots: Mapping[str, tf.Variable]) -> int:
    if not self.params.restore_optimizer:
      return 0
    if not isinstance(self._checkpoint, base.TrainingCheckpoint):
      raise errors.BadValueError(
        f"{self.source.name} holds no optimizer's state. Unset task.pretrained.restore_optimizer."
      )
    step, limit = self._checkpoint.Step(), task.params.train.max_steps
    if limit is not None and limit < step:
      raise errors.BadValueError(
        f'{self.source.name} is at step {step:,}, beyond train.max_steps ({limit:,}). Raise that.'
      )
    assert isinstance(task, Seq2SeqTask)
    adafactor_state.Restore(self._checkpoint, task, slots)
    return step

  @functools.cached_property
  def _checkpoint(self) -> base.Checkpoint:
    checkpoint = _Find(self.source)
    if checkpoint is None:
      kind = self.source.Json('config.json').get('model_type')
      raise errors.NotSupportedError(
        f'{self.source.name} {f"is a {kind} model, not a" if kind else "holds no"} T5. It should '
        'have config.json and safetensors, a Mesh TensorFlow checkpoint or a T5X checkpoint.'
      )
    return checkpoint


def _CheckVocabulary(tokenizer: data.Tokenizer, rows: int) -> None:
  """The task itself refuses one that is too large."""
  if tokenizer.special.eos != EOS_ID:
    raise errors.BadValueError(
      f'{tokenizer.description} ends a text with id {tokenizer.special.eos}, but T5 with {EOS_ID}. '
      'Use the vocabulary that the model was trained with.'
    )
  if tokenizer.vocab_size + _MOST_SPARE_ROWS < rows:
    _log.warning(
      '%s has only %d ids, and the model %d. Is it the right vocabulary?',
      tokenizer.description,
      tokenizer.vocab_size,
      rows,
    )


def _Find(source: Source) -> base.Checkpoint | None:
  return next(filter(None, (each.Find(source) for each in _FORMATS)), None)
