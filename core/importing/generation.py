"""Transformers' settings for generation as `task.decode`, and back.

Their `min_length` and `max_length` count the token that starts the decoder. Our lengths do not.
"""

from collections.abc import Collection, Mapping, Sequence

from zoo.core import errors, hyperparams, search
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Source
from zoo.core.system.json_value import Json

FILE = 'generation_config.json'
Settings = dict[str, float | list[list[int]] | list[int]]

_DEFAULTS = {
  'num_beams': 1,
  'length_penalty': 1.0,
  'early_stopping': False,
  'do_sample': False,
  'temperature': 1.0,
  'top_k': 50,
  'top_p': 1.0,
  'min_length': 0,
  'no_repeat_ngram_size': 0,
  'repetition_penalty': 1.0,
  'renormalize_logits': False,
}
# Settings that are followed if they are there, with the values at which they change nothing.
_OPTIONAL: Mapping[str, Sequence[Json]] = {
  'bad_words_ids': [[]],
  'suppress_tokens': [[]],
  'force_bos_token_to_be_generated': [False],
  'forced_bos_token_id': [],
  'forced_eos_token_id': [],
  'max_length': [20],
  'max_new_tokens': [],
  'min_new_tokens': [0],
}
# Methods that are not implemented, with the values that turn them off.
_OFF: Mapping[str, Sequence[Json]] = {
  'num_beam_groups': [1],
  'diversity_penalty': [0],
  'penalty_alpha': [0],
  'encoder_no_repeat_ngram_size': [0],
  'encoder_repetition_penalty': [1],
  'guidance_scale': [1],
  'token_healing': [False],
  'begin_suppress_tokens': [[]],
  'exponential_decay_length_penalty': [],
}
_OFF_IF_SAMPLING = {
  'num_beams': [1],
  'typical_p': [1],
  'min_p': [0],
  'epsilon_cutoff': [0],
  'eta_cutoff': [0],
}
_TOKEN_IDS = ('bos_token_id', 'decoder_start_token_id', 'eos_token_id', 'pad_token_id')
# These say how outputs are computed or handed back, but not which is the best.
_HARMLESS = """_commit_hash _from_model_config _original_object_hash assistant_confidence_threshold
assistant_early_exit assistant_ensemble_weight assistant_lookbehind cache_config
cache_implementation compile_config continuous_batching_config disable_compile is_assistant
low_memory max_cache_len max_matching_ngram_size num_assistant_tokens num_assistant_tokens_schedule
num_return_sequences output_attentions output_hidden_states output_logits output_scores
prefill_chunk_size prompt_lookup_num_tokens remove_invalid_values return_dict_in_generate
return_legacy_cache speculation_type target_lookbehind transformers_version use_cache use_mtp"""
# Each setting that can change an output, with the values at which it does not.
_NEUTRAL: Mapping[str, Sequence[Json]] = {
  **{key: [value] for key, value in _DEFAULTS.items()},
  **_OPTIONAL,
  **_OFF,
  **_OFF_IF_SAMPLING,
}
KEYS = frozenset([*_NEUTRAL, *_TOKEN_IDS, *_HARMLESS.split()])


def Given(source: Source) -> tuple[str, dict[str, Json]]:
  """The name of the file with a source's settings, and those. Older models use `config.json`."""
  if source.Find(FILE):
    return FILE, source.Json(FILE)
  return 'config.json', {key: x for key, x in source.Json('config.json').items() if key in KEYS}


def ChangesOutputs(key: str, value: Json) -> bool:
  """Whether a setting may give other outputs than Transformers' defaults. An unknown one may."""
  if value is None:
    return False
  return value not in _NEUTRAL[key] if key in _NEUTRAL else key not in KEYS


def Configure(
  source: Source, model: Config, rows: int, decode: hyperparams.Params, own: Collection[str] = ()
) -> None:
  """Sets the search, its rules and, if the source has one, the length limit.

  Args:
    source: Without a `generation_config.json`, the keys in its `config.json` count.
    model: Its `config.json`.
    rows: How many ids the decoder has.
    decode: The params to set.
    own: The keys that the family reads for itself.
  """
  name, given = Given(source)
  given = {key: x for key, x in given.items() if key not in own}
  config = Config(given, f'The {name} of {source.name}', _DEFAULTS)
  config.RefuseOthers(KEYS)
  eos, start = model.Size('eos_token_id', 0), model.Size('decoder_start_token_id', 0)
  ends = [eos, [eos]]
  config.RequireAmong(
    {'eos_token_id': ends, 'forced_eos_token_id': ends, 'decoder_start_token_id': [start], **_OFF}
  )
  decode.Set(search=_Search(config), rules=_Rules(config, eos, rows))
  if 'max_new_tokens' in config:
    decode.max_new_tokens = config.Size('max_new_tokens')
  elif 'max_length' in config:
    decode.max_new_tokens = config.Size('max_length', 2) - 1
  try:
    config.Check()
  except errors.NotSupportedError as error:
    raise errors.NotSupportedError(
      f'{error}\nTo choose the search yourself, set task.pretrained.use_generation_config:False.'
    ) from None


def _Search(config: Config) -> hyperparams.Params:
  if config.Flag('do_sample'):
    config.RequireAmong(_OFF_IF_SAMPLING)
    return search.Sampling.Params().Set(
      temperature=config.Number('temperature'),
      top_k=config.Size('top_k', 0),
      top_p=config.Number('top_p'),
    )
  config.RequireAmong({'early_stopping': [True, False]})
  return search.BeamSearch.Params().Set(
    beam_size=config.Size('num_beams'),
    length_penalty=config.Number('length_penalty'),
    early_stopping=bool(config.values['early_stopping']),
  )


def _Rules(config: Config, eos: int, rows: int) -> hyperparams.Params:
  def Ids(key: str, ids: Sequence[int]) -> list[int]:
    if isinstance(ids, list) and all(type(i) is int and 0 <= i < rows for i in ids):
      return ids
    config.Refuse(f'{key} = {config.values[key]!r:.100} must hold only ids below {rows:,}')
    return []

  values, prefix = config.values, []
  if 'forced_bos_token_id' in config:
    prefix = Ids('forced_bos_token_id', [values['forced_bos_token_id']])
  elif config.Flag('force_bos_token_to_be_generated'):
    prefix = [config.Size('bos_token_id', 0) if 'bos_token_id' in config else 0]
  listed = values.get('bad_words_ids', [])
  words = [Ids('bad_words_ids', x) for x in (listed if isinstance(listed, list) else [listed])]
  banned = {word[0] for word in words if len(word) == 1} - {eos}  # Transformers exempts EOS.
  if 'min_new_tokens' in config:
    min_length = config.Size('min_new_tokens', 0)
  else:
    min_length = max(config.Size('min_length', 0) - 1, 0)
  return search.Rules.Params().Set(
    forced_prefix=prefix,
    banned_ids=sorted({*banned, *Ids('suppress_tokens', values.get('suppress_tokens', []))}),
    banned_sequences=[word for word in words if len(word) > 1],
    min_length=min_length,
    no_repeat_ngram_size=config.Size('no_repeat_ngram_size', 0),
    repetition_penalty=config.Number('repetition_penalty'),
    force_eos='forced_eos_token_id' in config,
    renormalize=config.Flag('renormalize_logits'),
  )


def Describe(decode: hyperparams.Params, eos: int) -> tuple[Settings, list[str]]:
  """The settings that stand for `task.decode`, and a note for each param that has none."""
  method, rules = decode.search, decode.rules
  settings: Settings = {
    'min_length': rules.min_length + 1 if rules.min_length else 0,
    'no_repeat_ngram_size': rules.no_repeat_ngram_size,
    'repetition_penalty': float(rules.repetition_penalty),
    'renormalize_logits': rules.renormalize,
  }
  left_out = []
  if method.cls is search.BeamSearch and method.beam_size > 1:
    settings['num_beams'] = method.beam_size
    settings['length_penalty'] = float(method.length_penalty)
    settings['early_stopping'] = method.early_stopping
  elif method.cls is search.Sampling and method.temperature:
    settings |= {'do_sample': True, 'temperature': float(method.temperature)}
    settings |= {'top_k': method.top_k, 'top_p': float(method.top_p)}
  elif method.cls not in (search.BeamSearch, search.Sampling):
    left_out.append('search')
  if rules.cls is not search.Rules:
    left_out.append('rules.cls')
  if len(rules.forced_prefix) == 1:
    settings['forced_bos_token_id'] = rules.forced_prefix[0]
  elif rules.forced_prefix:
    left_out.append('rules.forced_prefix')
  if rules.force_eos:
    settings['forced_eos_token_id'] = eos
  if words := [*([i] for i in rules.banned_ids if i != eos), *rules.banned_sequences]:
    settings['bad_words_ids'] = words
  if eos in rules.banned_ids:
    settings['suppress_tokens'] = [eos]
  if getattr(decode, 'max_length_ratio', None) is not None:
    left_out.append('max_length_ratio')
  settings = {key: x for key, x in settings.items() if x != _DEFAULTS.get(key)}
  notes = [f'{FILE} cannot hold task.decode.{name}, so that is left out.' for name in left_out]
  return settings | {'max_length': decode.max_new_tokens + 1}, notes
