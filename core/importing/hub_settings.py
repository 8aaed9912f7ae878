"""The settings that come with a Hugging Face model beside its shape, and those we do not follow."""

import functools
import logging
from collections.abc import Collection, Iterable, Mapping

from zoo.core.importing.source import Json, Source

_log = logging.getLogger(__name__)

# The keys that change an output, with the values at which they do not.
_SEARCH: dict[str, list[Json]] = {
  **{key: [False] for key in ('do_sample', 'early_stopping', 'token_healing')},
  **{key: [1] for key in ('num_beams', 'num_beam_groups', 'num_return_sequences', 'temperature')},
  **{key: [1] for key in ('top_p', 'typical_p', 'length_penalty', 'guidance_scale')},
  **{key: [1] for key in ('repetition_penalty', 'encoder_repetition_penalty')},
  **{key: [0] for key in ('min_length', 'min_new_tokens', 'min_p', 'diversity_penalty')},
  **{key: [0] for key in ('no_repeat_ngram_size', 'encoder_no_repeat_ngram_size')},
  **{key: [0] for key in ('epsilon_cutoff', 'eta_cutoff', 'penalty_alpha')},
  **{key: [[]] for key in ('bad_words_ids', 'suppress_tokens', 'begin_suppress_tokens')},
  **{key: [] for key in ('forced_bos_token_id', 'forced_eos_token_id', 'max_new_tokens')},
  **{key: [False] for key in ('renormalize_logits', 'remove_invalid_values')},
  'exponential_decay_length_penalty': [],
  'max_length': [20],
  'top_k': [50],
}
# Keys of `generation_config.json` that are read, or that change only speed or what is returned.
_HARMLESS_IN_SEARCH = (
  *('_', 'transformers_version', 'bos_token_id', 'eos_token_id', 'pad_token_id'),
  *('decoder_start_token_id', 'output_', 'return_', 'use_cache', 'cache_', 'max_cache_len'),
  *('compile_config', 'disable_compile', 'low_memory', 'prefill_chunk_size', 'continuous_batching'),
  *('assistant_', 'num_assistant_', 'is_assistant', 'prompt_lookup_', 'max_matching_ngram_size'),
  *('target_lookbehind', 'speculation_type', 'use_mtp'),
)


def WarnOfSearch(source: Source) -> None:
  """Names the source's own search settings, for a family that keeps its defaults."""
  name = 'generation_config.json'
  values = source.Json(name)
  if not values:  # Older models have them in their config.
    name = 'config.json'
    values = {key: x for key, x in source.Json(name).items() if key in _SEARCH}
  unfollowed = [
    f'{key} = {value!r:.40}'
    for key, value in values.items()
    if value is not None
    and not key.startswith(_HARMLESS_IN_SEARCH)
    and value not in _SEARCH.get(key, [])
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
