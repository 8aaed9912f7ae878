"""The settings that come with a Hugging Face model beside its shape, and those we do not follow."""

import functools
import logging
from collections.abc import Collection, Iterable, Mapping

from zoo.core.importing import generation
from zoo.core.importing.source import Json, Source

_log = logging.getLogger(__name__)


def WarnOfSearch(source: Source) -> None:
  """Names the source's own search settings, for a family that keeps its defaults."""
  name, given = generation.Given(source)
  unfollowed = [
    f'{key} = {x!r:.40}' for key, x in given.items() if generation.ChangesOutputs(key, x)
  ]
  Warn(source, name, unfollowed, 'Search is set by flags such as --temperature, and task.decode.')


def TokenizerSettings(source: Source) -> dict[str, Json]:
  """`tokenizer_config.json` without its nulls, and with each special token as a plain string."""
  settings = source.Json('tokenizer_config.json')
  if 'added_tokens_decoder' not in settings:  # Only then does Transformers read the older file.
    settings |= source.Json('special_tokens_map.json')
  return {key: _Content(value) for key, value in settings.items() if value is not None}


def AddedTokens(settings: Mapping[str, Json]) -> list[str]:
  """The tokens that Transformers adds to the vocabulary if they are not in it."""
  tokens: list[Json] = []
  for key in ('added_tokens_decoder', 'additional_special_tokens', 'extra_special_tokens'):
    listed = settings.get(key)
    if isinstance(listed, dict | list):
      tokens += listed.values() if isinstance(listed, dict) else listed
  return [str(_Content(each)) for each in tokens]


def WarnOfTokenizer(
  source: Source, settings: Mapping[str, Json], classes: Collection[str], others: Iterable[str]
) -> None:
  """Names a tokenizer class that is not among `classes`, and the `others` that a family found."""
  unfollowed = list(others)
  name = str(settings.get('tokenizer_class', 'TokenizersBackend'))
  if name.removesuffix('Fast') not in {'TokenizersBackend', 'PreTrainedTokenizer', *classes}:
    unfollowed.append(f'tokenizer_class = {name!r}')
  for key in ('auto_map', 'sp_model_kwargs', 'fix_mistral_regex'):
    if settings.get(key):
      unfollowed.append(key)
  Warn(source, 'tokenizer_config.json', unfollowed, "Ids may differ from Transformers'.")


def Warn(source: Source, file_name: str, unfollowed: Collection[str], advice: str) -> None:
  if unfollowed:
    listed = ', '.join(unfollowed)
    _Once(f'Not followed in the {file_name} of {source.location}: {listed}. {advice}')


@functools.cache
def _Once(message: str) -> None:
  _log.warning('%s', message)


def _Content(token: Json) -> Json:
  return token['content'] if isinstance(token, dict) and 'content' in token else token
