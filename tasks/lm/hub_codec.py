"""A codec's params, from the tokenizer files and the chat template of a Hugging Face model."""

import json
from collections.abc import Mapping

from zoo.core import data, errors, hyperparams
from zoo.core.data import lines
from zoo.core.importing import hub_settings
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Json, Source
from zoo.tasks.lm.tokenizer import PrefixSpaceTokenizer

_CLASSES = ('GPT2Tokenizer', 'LlamaTokenizer', 'Qwen2Tokenizer', 'GemmaTokenizer')


def Configure(source: Source, config: Config, codec: hyperparams.Params) -> None:
  settings, path = hub_settings.TokenizerSettings(source), source.Require('tokenizer.json')
  codec.tokenizer = _TokenizerParams(source, config, settings).Set(path=str(path.absolute()))
  if settings.get('split_special_tokens'):
    codec.tokenizer.split_special_tokens = True
  tokenizer = codec.tokenizer.Instantiate()
  starts = _Ids(source, config.values, 'bos_token_id')
  ends = _Ids(source, config.values, 'eos_token_id')
  ends += _Ids(source, source.Json('generation_config.json'), 'eos_token_id')

  def Token(role: str, ids: list[int]) -> str:
    if named := settings.get(f'{role}_token'):
      return str(named)
    if not (ids and 0 <= ids[0] < tokenizer.vocab_size):
      raise errors.BadValueError(
        f'The config.json of {source.name} has {role}_token_id {ids[0] if ids else ids}, but its '
        f'tokenizer has only {tokenizer.vocab_size:,} ids.'
      )
    return tokenizer.pieces[ids[0]]

  eos, pad = Token('eos', ends), settings.get('pad_token')
  bos = Token('bos', starts or [tokenizer.TokenId(eos)])  # Qwen has no BOS.
  codec.tokenizer.Set(
    bos_token=bos, eos_token=eos, pad_token=pad if pad in tokenizer.pieces else eos
  )
  around, template = tokenizer.backend.encode('').ids, _ChatTemplate(source, settings)
  codec.Set(
    start_prompts=around[:1] == [tokenizer.TokenId(bos)],
    other_eos_ids=sorted(set(ends) - {tokenizer.TokenId(eos)}),
    chat_template=template or codec.chat_template,
  )
  codec.chat_variables = _Variables(settings, template) | codec.chat_variables
  added = {each.content for each in tokenizer.backend.get_added_tokens_decoder().values()}
  unfollowed = [f'the token {x!r}' for x in hub_settings.AddedTokens(settings) if x not in added]
  if not template and around not in ([], [tokenizer.TokenId(bos)]):
    unfollowed.append(f'the ids {around} around each prompt')
  hub_settings.WarnOfTokenizer(source, settings, _CLASSES, unfollowed[:8])


def _TokenizerParams(
  source: Source, config: Config, settings: Mapping[str, Json]
) -> hyperparams.Params:
  """Transformers' classes for GPT-2 and Llama decide on a text's first space for themselves."""
  implied = 'GPT2Tokenizer' if config.values['model_type'] == 'gpt2' else ''
  kind = str(settings.get('tokenizer_class', implied)).removesuffix('Fast')
  spec, plain = source.Json('tokenizer.json'), data.HuggingFaceTokenizer.Params()
  splitter = spec.get('pre_tokenizer') or {}
  if kind == 'GPT2Tokenizer' and splitter.get('type') == 'ByteLevel':
    wanted = bool(settings.get('add_prefix_space'))
    if wanted != splitter.get('add_prefix_space'):
      return PrefixSpaceTokenizer.Params().Set(prefix_space='always' if wanted else 'never')
  steps = json.dumps([spec.get('normalizer'), splitter], ensure_ascii=False)
  if kind == 'LlamaTokenizer' and '▁' in steps:
    where = 'always' if settings.get('legacy') else 'first'
    where = where if settings.get('add_prefix_space', True) else 'never'
    return PrefixSpaceTokenizer.Params().Set(prefix_space=where)
  return plain


def _ChatTemplate(source: Source, settings: Mapping[str, Json]) -> str:
  if path := source.Find('chat_template.jinja'):
    ending = '\n' if path.read_bytes().endswith(b'\n\n') else ''  # Jinja drops only one.
    return '\n'.join(lines.Read(path)) + ending
  template = settings.get('chat_template', '')
  if isinstance(template, list):
    template = {str(x.get('name')): x.get('template') for x in template if isinstance(x, dict)}
  if isinstance(template, dict):
    template = template.get('default', '')
  if not isinstance(template, str):
    raise errors.BadValueError(
      f'The chat_template in the tokenizer_config.json of {source.name} must be a text.'
    )
  return template


def _Variables(settings: Mapping[str, Json], template: str) -> dict[str, Json]:
  """The special tokens that the template names, apart from BOS and EOS."""
  extra = settings.get('extra_special_tokens')
  named = {**settings, **(extra if isinstance(extra, dict) else {})}
  return {
    key: token
    for key, token in named.items()
    if key.endswith('_token') and key not in ('bos_token', 'eos_token')
    if isinstance(token, str) and key in template
  }


def _Ids(source: Source, values: Mapping[str, Json], key: str) -> list[int]:
  given = values.get(key)
  listed = given if isinstance(given, list) else [given]
  ids = [each for each in listed if isinstance(each, int)]
  if given is not None and ids != listed:
    raise errors.BadValueError(f'The {key} of {source.name} must be ids, not {given!r:.60}.')
  return ids
