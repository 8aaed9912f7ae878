"""The settings for generation that only Whisper has, as a task's params, and back."""

from zoo.core import hyperparams
from zoo.core.importing import generation
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Json, Source
from zoo.tasks.asr.whisper.tokenizer import NO_TIMESTAMPS, TRANSCRIBE, TRANSLATE, WhisperTokenizer

_READ = """alignment_heads begin_suppress_tokens forced_decoder_ids is_multilingual lang_to_id
language max_initial_timestamp_index no_timestamps_token_id prev_sot_token_id return_timestamps task
task_to_id"""
# What is not implemented, or means something else after a prompt, with the values that turn it off.
_OFF: dict[str, list[Json]] = {
  'condition_on_prev_tokens': [False],
  'return_token_timestamps': [False],
  'min_length': [0],
  'forced_bos_token_id': [],
  'forced_eos_token_id': [],
  'renormalize_logits': [False],
  'do_sample': [False],
  'temperature': [0, 1],
}
_OWN_KEYS = frozenset([*_READ.split(), *_OFF])
KEYS = generation.KEYS | _OWN_KEYS
_ENGLISH_ONLY_ROWS = 51864


def ConfigurePrompt(source: Source, model: Config, p: hyperparams.Params) -> None:
  """Sets what a task's prompt holds. `model` is the source's `config.json`.

  If the task's params already name a language or ask to translate, that stays.
  """
  config, tokenizer = _Read(source), p.codec.tokenizer.Instantiate()
  special, ids = tokenizer.special, _Ids(tokenizer)
  model.RequireAmong({'eos_token_id': [special.eos], 'decoder_start_token_id': [special.bos]})
  model.Check()
  for key, value in ids.items():
    if config.values.get(key, value) != value:
      config.Refuse(f'{key} does not have the ids of tokenizer.json')
  has_languages = 'lang_to_id' in config or p.vocab_size > _ENGLISH_ONLY_ROWS
  p.multilingual = config.Flag('is_multilingual') if 'is_multilingual' in config else has_languages
  if 'language' in config or 'task' in config:
    language, translate = _NamedPrompt(config, tokenizer)
  else:
    holder = config if 'forced_decoder_ids' in config else model
    language, translate = _ForcedPrompt(holder, tokenizer, p.multilingual)
  p.Set(language=p.language or language, translate=p.translate or translate)
  p.alignment_heads = config.values.get('alignment_heads', [])
  config.Check()
  model.Check()


def ConfigureSearch(source: Source, model: Config, p: hyperparams.Params) -> None:
  """Sets a task's search, its rules and whether it writes timestamps."""
  generation.Configure(source, model, p.vocab_size, p.decode, _OWN_KEYS)
  config = _Read(source)
  config.RequireAmong(_OFF)
  banned = config.values.get('begin_suppress_tokens', [])
  if not (isinstance(banned, list) and all(type(i) is int and i >= 0 for i in banned)):
    config.Refuse(f'begin_suppress_tokens = {banned!r:.100} must hold only ids')
  key = 'max_initial_timestamp_index'
  latest = config.Size(key, 0) if key in config else None
  timestamps = config.Flag('return_timestamps') or p.decode.timestamps
  config.Check()
  p.decode.Set(banned_first_ids=banned, max_initial_timestamp=latest, timestamps=timestamps)


def Describe(
  p: hyperparams.Params, tokenizer: WhisperTokenizer
) -> tuple[dict[str, Json], list[str]]:
  """The settings that stand for a task's params, and a note for each param that has none."""
  common, notes = generation.Describe(p.decode, tokenizer.special.eos)
  settings: dict[str, Json] = {key: x for key, x in common.items() if key not in _OFF}
  if left_out := sorted(common.keys() & _OFF.keys()):
    notes.append(f"Whisper's {generation.FILE} cannot hold {', '.join(left_out)}.")
  if not p.decode.rules.banned_sequences:  # Other programs look for the banned ids under this key.
    settings.pop('bad_words_ids', None)
    settings['suppress_tokens'] = p.decode.rules.banned_ids
  ids = _Ids(tokenizer)
  settings |= {
    'is_multilingual': p.multilingual,
    'no_timestamps_token_id': ids['no_timestamps_token_id'],
    'prev_sot_token_id': tokenizer.backend.token_to_id('<|startofprev|>'),
    'begin_suppress_tokens': p.decode.banned_first_ids,
    'max_initial_timestamp_index': p.decode.max_initial_timestamp,
    'return_timestamps': p.decode.timestamps,
    'alignment_heads': p.alignment_heads or None,
  }
  if p.multilingual:
    task = 'translate' if p.translate else 'transcribe'
    settings |= ids | {'language': p.language or None, 'task': task}
  return {key: x for key, x in settings.items() if x is not None}, notes


def _Read(source: Source) -> Config:
  name = generation.FILE if source.Find(generation.FILE) else 'config.json'
  return Config(source.Json(name), f'The {name} of {source.name}')


def _Ids(tokenizer: WhisperTokenizer) -> dict[str, Json]:
  tasks = {'transcribe': TRANSCRIBE, 'translate': TRANSLATE}
  return {
    'lang_to_id': {f'<|{code}|>': i for code, i in tokenizer.languages.items()},
    'task_to_id': {name: tokenizer.TokenId(token) for name, token in tasks.items()},
    'no_timestamps_token_id': tokenizer.TokenId(NO_TIMESTAMPS),
  }


def _NamedPrompt(config: Config, tokenizer: WhisperTokenizer) -> tuple[str, bool]:
  """The code of the language, empty to detect it, and whether to translate."""
  names = {x: code for code in tokenizer.languages for x in (code, f'<|{code}|>')}
  language = str(config.values.get('language', '')).lower().replace('english', 'en')
  if language and language not in names:
    config.Refuse(f'language = {config.values["language"]!r:.100} must be a code, such as de')
  config.RequireAmong({'task': ['transcribe', 'translate']})
  return names.get(language, ''), config.values.get('task') == 'translate'


def _ForcedPrompt(
  config: Config, tokenizer: WhisperTokenizer, multilingual: bool
) -> tuple[str, bool]:
  """The same from the older `forced_decoder_ids`: pairs of a position in the prompt and an id."""
  forced = config.values.get('forced_decoder_ids', [])
  codes = {i: code for code, i in tokenizer.languages.items()}
  transcribe, translate, plain = map(tokenizer.TokenId, (TRANSCRIBE, TRANSLATE, NO_TIMESTAMPS))
  choices: list[list[int | None]] = [[plain]]
  if multilingual:
    choices = [[None, *codes], [transcribe, translate], [plain]]
  allowed = [[place, i] for place, ids in enumerate(choices, 1) for i in ids]
  if not (isinstance(forced, list) and all(pair in allowed for pair in forced)):
    config.Refuse(f'forced_decoder_ids = {forced!r:.100} holds more than a language and a task')
    return '', False
  ids = dict(forced)
  return codes.get(ids.get(1, -1), ''), ids.get(2) == translate
