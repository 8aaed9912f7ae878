"""The files that Sentence Transformers keeps beside a model of Transformers, in all releases."""

import json
import pathlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.core import base_layer, errors, hyperparams, layers
from zoo.core.importing import readers
from zoo.core.importing.configs import Config
from zoo.core.importing.engine import Layout
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Source
from zoo.core.importing.stacks import LinearRules, NormRules
from zoo.core.system.json_value import Json
from zoo.tasks.bert import pooling
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.formats import base


class Mode(NamedTuple):
  """Their name of a way to pool, and the key that turns it on in older files."""

  name: str
  flag: str


# By our names, in the order in which the modes of older files are joined.
MODES = {
  'first': Mode('cls', 'pooling_mode_cls_token'),
  'max': Mode('max', 'pooling_mode_max_tokens'),
  'mean': Mode('mean', 'pooling_mode_mean_tokens'),
  'mean_sqrt_len': Mode('mean_sqrt_len_tokens', 'pooling_mode_mean_sqrt_len_tokens'),
  'weighted_mean': Mode('weightedmean', 'pooling_mode_weightedmean_tokens'),
  'last': Mode('lasttoken', 'pooling_mode_lasttoken'),
}
ACTIVATIONS = {
  'torch.nn.modules.activation.Tanh': 'TANH',
  'torch.nn.modules.linear.Identity': 'NONE',
  'torch.nn.modules.activation.ReLU': 'RELU',
  'torch.nn.modules.activation.ReLU6': 'RELU6',
  'torch.nn.modules.activation.GELU': 'GELU',
  'torch.nn.modules.activation.SiLU': 'SWISH',
  'torch.nn.modules.activation.Sigmoid': 'SIGMOID',
  'torch.nn.modules.activation.Softplus': 'SOFTPLUS',
}
NORM = layers.LayerNorm.Params().Set(direct_scale=True, epsilon=1e-5)
_AFTER_POOLING = ('Dense', 'LayerNorm', 'Normalize')
_ON_THE_POOLED = {
  'module_input_name': ['sentence_embedding'],
  'module_output_name': ['sentence_embedding'],
}
_TEXT_TO_TOKEN_VECTORS: dict[str, list[Json]] = {
  'transformer_task': ['feature-extraction'],
  'modality_config': [{'text': {'method': 'forward', 'method_output_name': 'last_hidden_state'}}],
  'module_output_name': ['token_embeddings'],
}
# These change the speed, or only what `encode_query` and `encode_document` do.
_HARMLESS = ('unpad_inputs', 'query_length', 'document_length', 'backend')


class Module(NamedTuple):
  """An entry of `modules.json`: the name of its class, and the folder of its files."""

  kind: str
  folder: str


def Modules(source: Source) -> list[Module]:
  """Lists the modules, less Dropout, which does nothing to a prediction. Empty for other models."""
  path = source.Find('modules.json')
  if (
    path is None
    or source.Json('config_sentence_transformers.json').get('model_type') == 'CrossEncoder'
  ):
    return []
  try:
    modules = [_Module(entry) for entry in json.loads(path.read_bytes())]
  except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
    raise errors.BadValueError(
      f'{path} must be a JSON list of modules, each with a type and a path inside the folder. '
      'Save the model again.'
    ) from None
  return [each for each in modules if each.kind != 'Dropout']


def _Module(entry: Mapping[str, str]) -> Module:
  kind = entry['type']
  kind = kind.rpartition('.')[2] if kind.startswith('sentence_transformers.') else kind
  folder = entry.get('path', '1_Pooling' if kind == 'Pooling' else '')
  if pathlib.PurePath(folder).is_absolute() or '..' in pathlib.PurePath(folder).parts:
    raise ValueError(folder)
  return Module(kind, folder)


def Configure(source: Source, modules: Sequence[Module], p: hyperparams.Params) -> None:
  """Makes an `Embedder`'s params give the vectors that their `encode` gives."""
  pool, *later = _FromPooling(source, modules)
  _ConfigureModel(source, p)
  _ConfigureText(source, p)
  _ConfigurePooling(_ConfigOf(source, pool), p)
  stages = [_Stage(_ConfigOf(source, each), each.kind) for each in later]
  p.normalize = bool(later) and later[-1].kind == 'Normalize'
  p.after_pooling = stages[:-1] if p.normalize else stages


def _FromPooling(source: Source, modules: Sequence[Module]) -> Sequence[Module]:
  rest = modules[1:] if modules[0] == Module('Transformer', '') else modules
  kinds = [each.kind for each in rest]
  if kinds[:1] != ['Pooling'] or set(kinds[1:]) - set(_AFTER_POOLING):
    raise errors.NotSupportedError(
      f'The modules.json of {source.name} lists {", ".join(each.kind for each in modules)}. '
      'Implemented are a Transformer in the top folder, then Pooling, then any of '
      f'{", ".join(_AFTER_POOLING)} and Dropout.'
    )
  return rest


def _ConfigOf(source: Source, module: Module) -> Config:
  name = str(pathlib.PurePosixPath(module.folder, 'config.json'))
  if module.kind != 'Normalize':  # Older releases save nothing for it.
    source.Require(name)
  return Config(source.Json(name) if module.folder else {}, f'The {name} of {source.name}')


def _ConfigureModel(source: Source, p: hyperparams.Params) -> None:
  config = base.ReadConfig(source, 'config_sentence_transformers.json')
  config.RequireAmong({'model_type': ['SentenceTransformer']})
  if 'default_prompt_name' in config:
    prompts, name = config.values.get('prompts'), str(config.values['default_prompt_name'])
    if isinstance(prompts, dict) and name in prompts:
      p.codec.prompt = str(prompts[name] or '')
    elif name not in ('query', 'document'):  # Every model has these two, empty by default.
      config.Refuse(f'default_prompt_name is {name!r}, but prompts has no such entry')
  if 'truncate_dim' in config:
    p.truncate_dim = config.Size('truncate_dim')
  config.Check()


def _ConfigureText(source: Source, p: hyperparams.Params) -> None:
  names = [
    f'sentence_{kind}_config.json' for kind in ('bert', 'roberta', 'distilbert', 'xlm-roberta')
  ]
  config = base.ReadConfig(source, next(filter(source.Find, names), names[0]))
  config.RequireAmong(_TEXT_TO_TOKEN_VECTORS)
  match config.values.get('processing_kwargs'):
    case {'text': {'max_length': int(length), **text}, **others} if not (text or others):
      config.values |= {'max_seq_length': length, 'processing_kwargs': {}}
  _RefuseOthers(config, [*_TEXT_TO_TOKEN_VECTORS, *_HARMLESS, 'max_seq_length', 'do_lower_case'])
  p.codec.tokenizer.fold_case = config.Flag('do_lower_case')
  limit = p.encoder.trunk.position_tpl.max_positions
  of_tokenizer = base.ReadConfig(source, 'tokenizer_config.json')
  if 'max_seq_length' in config:
    limit = min(limit, config.Size('max_seq_length'))
  elif 'model_max_length' in of_tokenizer:
    limit = int(min(limit, of_tokenizer.Number('model_max_length')))
  config.Check()
  of_tokenizer.Check()
  is_chosen = p.codec.max_length != p.codec.cls.Params().max_length
  p.codec.max_length = min(p.codec.max_length, limit) if is_chosen else limit


def _ConfigurePooling(config: Config, p: hyperparams.Params) -> None:
  flagged = [mode.name for mode in MODES.values() if config.Flag(mode.flag)]
  named = config.values.get('pooling_mode') or flagged or 'mean'
  names = list(map(str, named if isinstance(named, list) else [named]))
  ours = {mode.name: name for name, mode in MODES.items()}
  for name in sorted(set(names) - ours.keys()):
    config.Refuse(f'pooling_mode = {name!r} is not implemented (only {", ".join(ours)})')
  p.include_prompt = 'include_prompt' not in config or config.Flag('include_prompt')
  sizes, flags = (
    ['embedding_dimension', 'word_embedding_dimension'],
    [x.flag for x in MODES.values()],
  )
  _RefuseOthers(config, [*sizes, *flags, 'pooling_mode', 'include_prompt'])
  config.Check()
  p.pooling = [ours[name] for name in names] if len(names) > 1 else ours[names[0]]


def _Stage(config: Config, kind: str) -> hyperparams.Params:
  """Returns the params of the layer that stands for a module after the pooling."""
  config.RequireAmong(_ON_THE_POOLED)
  p: hyperparams.Params
  if kind == 'Dense':
    p = pooling.Dense.Params().Set(
      output_dim=config.Size('out_features'),
      has_bias='bias' not in config or config.Flag('bias'),
      residual=config.Flag('use_residual'),
    )
    if 'activation_function' in config:
      p.activation = config.Choice('activation_function', ACTIVATIONS)
    known = ['in_features', 'out_features', 'bias', 'use_residual', 'activation_function']
  elif kind == 'LayerNorm':
    p, known = NORM.Copy(), ['dimension']
  else:
    p, known = pooling.Normalize.Params(), []
  _RefuseOthers(config, [*known, *_ON_THE_POOLED])
  config.Check()
  return p


def _RefuseOthers(config: Config, known: Collection[str]) -> None:
  """Refuses every other key, unless it is empty or turned off."""
  config.RequireAmong({key: [] for key, x in config.values.items() if x and key not in known})


def StageRules(layer: base_layer.BaseLayer, start: str = '') -> Iterator[Rule]:
  """Yields the rules of a layer after the pooling, for tensors whose names have that start."""
  if isinstance(layer, pooling.Dense):
    yield from LinearRules(layer.proj, f'{start}linear')
    if 'shortcut' in layer.children:
      yield from LinearRules(layer.shortcut, f'{start}residual')
  elif isinstance(layer, layers.LayerNorm):
    yield from NormRules(layer, f'{start}norm')


def WithStages(layout: Layout, source: Source, modules: Sequence[Module], task: Embedder) -> Layout:
  """Adds the weights of the modules after the pooling to the layout of the encoder."""
  rules, by_start = list(layout.rules), {'': layout.reader}
  for layer, module in zip(task.after_pooling, _FromPooling(source, modules)[1:], strict=False):
    start = f'{module.folder}/'
    if own := list(StageRules(layer, start)):
      rules += own
      path = source.Find(f'{start}model.safetensors')
      if path is None:
        raise errors.NotSupportedError(
          f'{source.name} has no {start}model.safetensors. Pickled weights are never loaded: save '
          'the model again with Sentence Transformers.'
        )
      by_start[start] = readers.Safetensors(Source(path.parent))
  return Layout(_Joined(by_start), rules, layout.ignored)


class _Joined:
  """The tensors of several files, each file's with its own start to their names."""

  def __init__(self, by_start: Mapping[str, readers.TensorReader]) -> None:
    self._places = {
      start + name: (reader, name) for start, reader in by_start.items() for name in reader.shapes
    }
    self.shapes = {name: reader.shapes[own] for name, (reader, own) in self._places.items()}

  def Get(self, name: str) -> np.ndarray:
    reader, own = self._places[name]
    return reader.Get(own)
