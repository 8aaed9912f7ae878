"""T5X: one msgpack file, or a folder `checkpoint_<step>` with one and with TensorStore arrays."""

import functools
import pathlib
import re
from typing import Self

from zoo.core import errors
from zoo.core.importing import flax, gin
from zoo.core.importing.configs import Config
from zoo.core.importing.engine import Layout
from zoo.core.importing.source import Source
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.tasks.t5 import rules
from zoo.tasks.t5.formats import base, sizes
from zoo.tasks.t5.recipes import Shape

_STEP = 'state/step'
_FINISHED = re.compile(r'checkpoint_\d+')
# The options of `T5Config` that give a field of `Shape`, and those that change no function.
_FIELDS = {
  'T5Config.vocab_size': 'vocab_size',
  'T5Config.emb_dim': 'model_dim',
  'T5Config.mlp_dim': 'hidden_dim',
  'T5Config.num_heads': 'num_heads',
  'T5Config.head_dim': 'dim_per_head',
  'T5Config.num_encoder_layers': 'num_layers',
  'T5Config.num_decoder_layers': 'num_decoder_layers',
  'T5Config.mlp_activations': 'activation',
  'T5Config.logits_via_embedding': 'tied',
}
_HARMLESS = ('dtype', 'dropout_rate', 'float32_attention_logits', 'remat_policy')


class T5x(base.TrainingCheckpoint):
  """Its tensors give the shape. The run's `config.gin` is read too, if it is there."""

  SQUARE_ROW_AXIS = 1

  def __init__(self, file: pathlib.Path) -> None:
    self._file, self.name = file, str(file)
    folder = file.absolute().parent
    self.folders = [folder, folder.parent] if _FINISHED.fullmatch(folder.name) else [folder]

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
    options = {}
    if path := self._Nearby('config.gin'):
      bound = gin.Config(path)
      options = {
        f'T5Config.{each.param}': bound.Value(each)
        for each in bound.bindings
        if each.owner == 'T5Config' and each.param not in _HARMLESS
      }
    config = Config(options, f'The T5X checkpoint {self.name}')
    config.RequireAmong({key: [] for key in options if key not in _FIELDS})
    fields = sizes.FromTensors(self._reader.shapes, config) | sizes.FromConfig(config, _FIELDS)
    config.Check()
    return Shape(**fields)

  def Layout(self, model: EncoderDecoder) -> Layout:
    return Layout(self._reader, rules.T5x(model), ignored=['state/.*'])

  def Step(self) -> int:
    if _STEP not in self._reader.shapes:
      raise errors.NotSupportedError(
        f'{self.name} has no {_STEP}. Unset task.pretrained.restore_optimizer.'
      )
    return int(self._reader.Get(_STEP))

  def SlotsOf(self, weight: str) -> base.Slots:
    state = weight.replace('target/', 'state/param_states/', 1)
    return base.Slots(*(f'{state}/{slot}' for slot in ('v', 'v_row', 'v_col', 'm')))
