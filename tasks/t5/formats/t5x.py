"""T5X: one msgpack file, or a folder `checkpoint_<step>` with one and with TensorStore arrays."""

import functools
import pathlib
import re
from typing import Self

from zoo.core.importing import flax, gin
from zoo.core.importing.engine import Layout
from zoo.core.importing.source import Source
from zoo.tasks.t5 import rules
from zoo.tasks.t5.formats import base, sizes
from zoo.tasks.t5.recipes import Shape

_STEP = 'state/step'
_FINISHED = re.compile(r'checkpoint_\d+')
# The options of `T5Config` that give a field of `Shape`, and those that change no function.
_FIELDS = {
  'vocab_size': 'vocab_size',
  'emb_dim': 'model_dim',
  'mlp_dim': 'hidden_dim',
  'num_heads': 'num_heads',
  'head_dim': 'dim_per_head',
  'num_encoder_layers': 'num_layers',
  'num_decoder_layers': 'num_decoder_layers',
  'mlp_activations': 'activation',
  'logits_via_embedding': 'tied',
}
_HARMLESS = ('dtype', 'dropout_rate', 'float32_attention_logits', 'remat_policy')


class T5x(base.TrainingCheckpoint):
  """Its tensors give the shape. The run's `config.gin` is read too, if it is there."""

  SQUARE_ROW_AXIS = 1

  def __init__(self, file: pathlib.Path) -> None:
    self._file, self.name = file, str(file)
    folder = file.absolute().parent
    self.folders = [folder, *[folder.parent] * bool(_FINISHED.fullmatch(folder.name))]

  @classmethod
  def Find(cls, source: Source) -> Self | None:
    if source.path is None:
      return None
    saved = (each for each in source.path.glob('checkpoint_*') if _FINISHED.fullmatch(each.name))
    place = max(saved, key=base.StepInName, default=source.path)
    file = place / 'checkpoint' if place.is_dir() else place
    return cls(file) if flax.IsCheckpoint(file) else None

  @functools.cached_property
  def _reader(self) -> flax.Reader:
    return flax.Reader(self._file)

  def Shape(self) -> Shape:
    problems: list[str] = []
    fields = sizes.FromTensors(self._reader.shapes, problems)
    if path := self._Nearby('config.gin'):
      config = gin.Config(path)
      for binding in config.bindings:
        if binding.owner == 'T5Config' and binding.param not in _HARMLESS:
          field = _FIELDS.get(binding.param)
          if field and (value := sizes.Configured(field, config.Value(binding))) is not None:
            fields[field] = value
          else:
            problems.append(f'{binding} is not implemented')
    self.Refuse(problems)
    return Shape(**fields)

  def Layout(self) -> Layout:
    return Layout(self._reader, rules.T5x(self.Shape()), ignored=['state/.*'])

  def Step(self) -> int:
    self.Refuse([f'{_STEP} is missing'] * (_STEP not in self._reader.shapes))
    return int(self._reader.Get(_STEP))

  def SlotsOf(self, weight: str) -> base.Slots:
    state = weight.replace('target/', 'state/param_states/', 1)
    return base.Slots(*(f'{state}/{slot}' for slot in ('v', 'v_row', 'v_col', 'm')))
