"""What a `tokenizer_config.json` of BART or Marian means, and the files that go with it."""

from collections.abc import Mapping

from zoo.core import data, errors, hyperparams
from zoo.core.importing.configs import Config
from zoo.core.importing.source import Source
from zoo.tasks.bart.recipes import Shape
from zoo.tasks.bart.tokenizers import BOS, EOS, MASK, PAD, UNK, BartTokenizer, MarianTokenizer

FILE = 'tokenizer_config.json'
# The first is the one that an export names.
CLASSES = {
  'bart': ['BartTokenizer', 'BartTokenizerFast', 'RobertaTokenizer', 'RobertaTokenizerFast'],
  'marian': ['MarianTokenizer'],
}
_ROLES = {'eos_token': EOS, 'pad_token': PAD, 'unk_token': UNK}
_BART_ROLES = {'bos_token': BOS, 'cls_token': BOS, 'sep_token': EOS, 'mask_token': MASK}
_FIXED = {
  'errors': 'replace',
  'truncation_side': 'right',
  'split_special_tokens': False,
  'sp_model_kwargs': {},
  'clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output': False,
}
_LISTS = ('additional_special_tokens', 'extra_special_tokens')
_READ = {'bart': 'add_prefix_space', 'marian': 'separate_vocabs'}
# These tell where the files came from, or are defaults for calls that are not made here.
_HARMLESS = """backend is_local local_files_only max_length model_input_names name_or_path
pad_to_multiple_of pad_token_type_id padding_side source_lang special_tokens_map_file stride
target_lang tokenizer_file trim_offsets truncation_strategy use_fast"""
_TOKEN_FLAGS = ('lstrip', 'rstrip', 'single_word')
_Token = Mapping[str, str | bool | int]


def Configure(source: Source, model: Config, shape: Shape, codec: hyperparams.Params) -> None:
  """Sets a codec's tokenizers and its length limit. `model` is the source's `config.json`."""
  kind = shape.model_type
  config = Config(source.Json(FILE), f'The {FILE} of {source.name}')
  roles = _ROLES | _BART_ROLES if kind == 'bart' else _ROLES
  for key in roles.keys() & config.values.keys():
    config.values[key] = _Content(config.values[key])
  allowed = {key: [value] for key, value in (roles | _FIXED).items()}
  config.RequireAmong(allowed | {'tokenizer_class': CLASSES[kind]})
  read = ['tokenizer_class', 'model_max_length', 'clean_up_tokenization_spaces', _READ[kind]]
  known = [*read, 'added_tokens_decoder', *_LISTS, *allowed, *_HARMLESS.split()]
  config.RefuseOthers(known)
  if 'model_max_length' in config:
    codec.max_tokens = int(min(config.Number('model_max_length'), shape.max_positions))
  if kind == 'bart':
    _Bart(source, config, shape, codec)
  else:
    _Marian(source, config, codec)
  config.Check()
  target = codec.target_tokenizer or codec.tokenizer
  target.bos_token = _StartToken(model, target.Instantiate())


def _Bart(source: Source, config: Config, shape: Shape, codec: hyperparams.Params) -> None:
  """Transformers cleans up no spaces after a BPE, whatever the config says."""
  if not source.Find('tokenizer.json'):
    raise errors.NotFoundError(
      f'{source.name} has no tokenizer.json. Transformers writes one from vocab.json and '
      'merges.txt: AutoTokenizer.from_pretrained(folder).save_pretrained(folder).'
    )
  tokenizer = BartTokenizer.Params().Set(
    path=_Path(source, 'tokenizer.json'),
    vocab_size=shape.vocab_size,
    add_prefix_space=config.Flag('add_prefix_space'),
  )
  tokenizer.Instantiate().Check()
  added = source.Json('tokenizer.json').get('added_tokens', [])
  _RefuseOtherTokens(source, config, {each['content']: each for each in added})
  codec.Set(tokenizer=tokenizer, target_tokenizer=None, first_token=BOS)


def _Marian(source: Source, config: Config, codec: hyperparams.Params) -> None:
  def Side(model: str, vocabulary: str) -> hyperparams.Params:
    p = MarianTokenizer.Params().Set(
      path=_Path(source, model), clean_up_spaces=config.Flag('clean_up_tokenization_spaces')
    )
    p.vocabulary.path = _Path(source, vocabulary)
    return p

  _RefuseOtherTokens(source, config, {token: {} for token in _ROLES.values()})
  target_ids = 'target_vocab.json' if config.Flag('separate_vocabs') else 'vocab.json'
  codec.Set(
    tokenizer=Side('source.spm', 'vocab.json'),
    target_tokenizer=Side('target.spm', target_ids),
    first_token='',
  )


def _RefuseOtherTokens(source: Source, config: Config, known: Mapping[str, _Token]) -> None:
  """Refuses added tokens that the tokenizer lacks, or that it matches in another way."""
  described = config.values.get('added_tokens_decoder', {})
  listed = {key: config.values.get(key, []) for key in _LISTS} | {
    'added_tokens_decoder': described,
    'added_tokens.json': list(source.Json('added_tokens.json')),
  }
  for key, tokens in listed.items():
    if not isinstance(tokens, list | dict):
      config.Refuse(f'{key} = {tokens!r:.100} does not list tokens')
      continue
    for token in tokens.values() if isinstance(tokens, dict) else tokens:
      ours = known.get(_Content(token))
      if ours is None:
        config.Refuse(f'{key} adds the token {_Content(token)!r}, which the tokenizer lacks')
      elif key == 'added_tokens_decoder' and isinstance(token, dict):
        for flag in _TOKEN_FLAGS:
          if bool(token.get(flag)) != bool(ours.get(flag)):
            config.Refuse(f'{key} changes {flag} of {_Content(token)!r}, which is not implemented')


def _StartToken(model: Config, tokenizer: data.Tokenizer) -> str:
  """The token that starts the decoder. The model and the tokenizer must agree on EOS."""
  eos, start = model.Size('eos_token_id', 0), model.Size('decoder_start_token_id', 0)
  if eos != tokenizer.special.eos:
    model.Refuse(f'eos_token_id = {eos}, but the tokenizer has {tokenizer.special.eos} for {EOS}')
  if start >= tokenizer.vocab_size:
    model.Refuse(
      f'decoder_start_token_id = {start}, but the tokenizer has only {tokenizer.vocab_size:,} ids'
    )
  model.Check()
  return tokenizer.pieces[start]


def _Content(token: _Token | str) -> str:
  return str(token.get('content') if isinstance(token, dict) else token)


def _Path(source: Source, name: str) -> str:
  return str(source.Require(name).absolute())
