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
# The keys that are dealt with here, which a model's own reader must not refuse.
KEYS = (*_FIXED, *_HARMLESS)


def Read(source: Source, defaults: Mapping[str, Json]) -> Config:
  """The feature extractor's settings. Transformers 5 saves them inside the processor's file."""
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
