"""A Hugging Face model's tokenizer, as Transformers builds it from `tokenizer_config.json`.

Its classes for this family take the vocabulary from `tokenizer.json`, but prepare the text as the
config says, whatever that file holds.
"""

import logging
from collections.abc import Collection, Mapping

from zoo.core import errors, hyperparams
from zoo.core.importing import hub_settings
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Source
from zoo.core.system.json_value import Json
from zoo.tasks.bert import tokenizer
from zoo.tasks.bert.formats import base

_log = logging.getLogger(__name__)

# The model type whose way of preparing text each class has; empty to follow tokenizer.json.
_CLASSES = {
  **{f'{x}Tokenizer': 'bert' for x in ('Bert', 'DistilBert', 'Electra', 'ConvBert', 'MobileBert')},
  'RobertaTokenizer': 'roberta',
  'XLMRobertaTokenizer': 'xlm-roberta',
  'MPNetTokenizer': 'mpnet',
  'PreTrainedTokenizer': '',
  'TokenizersBackend': '',
}
# Their keys for the special tokens, by our params; then the defaults of each model type.
_TOKEN_KEYS = {
  'pad_token': 'pad_token',
  'bos_token': 'cls_token',
  'eos_token': 'sep_token',
  'unk_token': 'unk_token',
  'mask_token': 'mask_token',
}
_USUAL_TOKENS = {
  'bert': ('[PAD]', '[CLS]', '[SEP]', '[UNK]', '[MASK]'),
  'roberta': ('<pad>', '<s>', '</s>', '<unk>', '<mask>'),
  'mpnet': ('<pad>', '<s>', '</s>', '[UNK]', '<mask>'),
}


def TokenizerParams(source: Source, model_type: str, class_name: str | None) -> hyperparams.Params:
  """Returns the params of a model's tokenizer, given what its `config.json` says."""
  config = Config(
    source.Json('tokenizer_config.json'),
    f'The tokenizer_config.json of {source.name}',
    source.Json('special_tokens_map.json')
    | ({'tokenizer_class': class_name} if class_name else {}),
  )
  config.RequireAmong({'truncation_side': ['right'], 'split_special_tokens': [False]})
  kind = model_type.removeprefix('distil')
  if 'tokenizer_class' in config:
    config.values['tokenizer_class'] = str(config.values['tokenizer_class']).removesuffix('Fast')
    kind = config.Choice('tokenizer_class', _CLASSES)
    config.Check()
  style = (kind or model_type).removeprefix('distil').removeprefix('xlm-')
  special = {
    ours: _Content(config.values.get(theirs)) or usual
    for (ours, theirs), usual in zip(_TOKEN_KEYS.items(), _USUAL_TOKENS[style], strict=True)
  }
  listed = {*source.Json('added_tokens.json'), *hub_settings.AddedTokens(config.values)}
  added = listed - {'', *special.values()}
  if source.Find('tokenizer.json'):
    p = _FromJson(source, config, kind, added)
  elif style == 'bert' and source.Find('vocab.txt'):
    p = _FromVocabulary(source, config, added)
  else:
    raise errors.NotFoundError(
      f'{source.name} has no tokenizer.json. Save its tokenizer there with Transformers.'
    )
  inputs = config.values.get('model_input_names')
  p.use_segments = not isinstance(inputs, list) or 'token_type_ids' in inputs
  config.Check()
  return p.Set(**special)


def _FromJson(
  source: Source, config: Config, kind: str, added: Collection[str]
) -> hyperparams.Params:
  spec, path = source.Json('tokenizer.json'), source.Require('tokenizer.json')
  match spec:
    case {'added_tokens': list(tokens)}:
      _RequireNone(source, set(added) - set(map(_Content, tokens)), path.name)
  wanted: dict[str, Json] = {}
  match kind, spec:
    case 'bert' | 'mpnet', {'pre_tokenizer': {'type': 'BertPreTokenizer'}}:
      lowercase, strip_accents, split_chinese = _BertOptions(config)
      wanted['normalizer'] = {
        'type': 'BertNormalizer',
        'clean_text': True,
        'handle_chinese_chars': split_chinese,
        'strip_accents': strip_accents,
        'lowercase': lowercase,
      }
    case 'roberta', {'pre_tokenizer': {'type': 'ByteLevel'}}:
      wanted['normalizer'] = None
      wanted['pre_tokenizer'] = spec['pre_tokenizer'] | {
        'add_prefix_space': config.Flag('add_prefix_space')
      }
    case 'xlm-roberta', _:
      config.RequireAmong({'add_prefix_space': [True]})
      wanted = _XlmRobertaParts(spec)
  return tokenizer.BertTokenizer.Params().Set(
    path=str(path.absolute()),
    replaced_parts={part: value for part, value in wanted.items() if spec.get(part) != value},
  )


def _XlmRobertaParts(spec: Mapping[str, Json]) -> dict[str, Json]:
  """That class splits text at white space, and normalizes it by SentencePiece's table alone."""
  parts: dict[str, Json] = {}
  match spec.get('pre_tokenizer'):
    case {'type': 'Metaspace'} as marking:
      steps = [{'type': 'WhitespaceSplit'}, marking]
      parts['pre_tokenizer'] = {'type': 'Sequence', 'pretokenizers': steps}
  match spec.get('normalizer'):
    case {'normalizers': [{'type': 'Lowercase'}, *others]}:
      parts['normalizer'] = {'type': 'Sequence', 'normalizers': others}
  return parts


def _FromVocabulary(source: Source, config: Config, added: Collection[str]) -> hyperparams.Params:
  path = source.Require('vocab.txt')
  _RequireNone(source, added, path.name)
  lowercase, strip_accents, split_chinese = _BertOptions(config)
  if 'do_lower_case' not in config and not base.IsUncased(path):
    _log.warning(
      '%s has capitals, but text is lower-cased, as in Transformers when do_lower_case is not '
      'given. To keep the case, set task.codec.tokenizer.lowercase:False.',
      path,
    )
  return tokenizer.WordPiece.Params().Set(
    path=str(path.absolute()),
    lowercase=lowercase,
    strip_accents=strip_accents,
    split_chinese=split_chinese,
  )


def _BertOptions(config: Config) -> tuple[bool, bool | None, bool]:
  """Whether to lower-case text, to strip its accents, and to split it at Chinese characters."""
  return (
    'do_lower_case' not in config or config.Flag('do_lower_case'),
    config.Flag('strip_accents') if 'strip_accents' in config else None,
    'tokenize_chinese_chars' not in config or config.Flag('tokenize_chinese_chars'),
  )


def _RequireNone(source: Source, added: Collection[str], file_name: str) -> None:
  if added:
    raise errors.NotSupportedError(
      f'{source.name} adds tokens, such as {min(added)!r}, to its {file_name}. Load its tokenizer '
      'with Transformers and save it there, which writes them into a tokenizer.json.'
    )


def _Content(token: Json) -> str:
  return str((token.get('content') if isinstance(token, dict) else token) or '')
