"""Finding the settings of a model's feature extractor."""

from collections.abc import Mapping

from zoo.core import errors
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Json, Source

FILE = 'preprocessor_config.json'
_PROCESSOR_FILE = 'processor_config.json'
_FIXED: dict[str, list[Json]] = {'padding_side': ['right'], 'padding_value': [0]}
# A mask only tells padding from sound, and here a row never depends on the rest of its batch.
_HARMLESS = ('processor_class', 'return_attention_mask')
# Those that a model's own reader need not look at.
KEYS = (*_FIXED, *_HARMLESS)


def Read(source: Source, defaults: Mapping[str, Json]) -> Config:
  """Transformers 5 keeps them within the processor's file, which then counts."""
  name, values = _PROCESSOR_FILE, source.Json(_PROCESSOR_FILE).get('feature_extractor')
  if not isinstance(values, dict):
    if not source.Find(FILE):
      raise errors.NotFoundError(
        f'{source.name} has no {FILE}, which says what audio the model takes. Save its processor '
        'to the same folder.'
      )
    name, values = FILE, source.Json(FILE)
  config = Config(values, f'The {name} of {source.name}', defaults)
  config.RequireAmong(_FIXED)
  return config
