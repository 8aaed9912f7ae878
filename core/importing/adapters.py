"""LoRA adapters in PEFT's format, read as changes to the tensors of their base model."""

import math
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from zoo.core import errors
from zoo.core.importing.configs import Config
from zoo.core.importing.source import ADAPTER_CONFIG, Json, Source

TENSORS = 'adapter_model.safetensors'
PREFIX = 'base_model.model.'
_HEAD = 'lm_head.weight'
_EMBEDDINGS = re.compile(r'\b(embed_tokens|wte|shared|word_embeddings)\.weight$')

_IMPLEMENTED: dict[str, list[Json]] = {
  'peft_type': ['LORA'],
  'use_dora': [False],
  # The other ways to start an adapter, such as PiSSA, also change the base's weights.
  'init_lora_weights': [True, False, 'gaussian', 'eva', 'orthogonal'],
}
# Keys that are read, that only matter in training, or whose effect the tensors show.
_KNOWN = (
  *('base_model_name_or_path', 'revision', 'lora_alpha', 'alpha_pattern', 'use_rslora'),
  *('task_type', 'auto_mapping', 'peft_version', 'inference_mode', 'lora_dropout', 'eva_config'),
  *('megatron_core', 'qalora_group_size', 'runtime_config', 'fan_in_fan_out', 'r', 'rank_pattern'),
  *('target_modules', 'exclude_modules', 'layers_to_transform', 'layers_pattern', 'bias'),
  *('modules_to_save', *_IMPLEMENTED),
)


class Factors(NamedTuple):
  """`left @ right` is added to a matrix, in the orientation in which the base stores that."""

  left: np.ndarray
  right: np.ndarray

  def Transposed(self) -> 'Factors':
    return Factors(self.right.T, self.left.T)


class Adapter(NamedTuple):
  """What an adapter does to its base, by the names of the tensors.

  Attributes:
    factors: The low-rank changes, with their scale.
    whole: Tensors that take the place of the base's, such as those of `modules_to_save`.
  """

  factors: dict[str, Factors]
  whole: dict[str, np.ndarray]


def IsInputsFirst(model_type: Json, name: str) -> bool:
  """Whether a matrix is [in, out]. As in PEFT, the layer decides that, not `fan_in_fan_out`."""
  return model_type == 'gpt2' and bool(re.search(r'\.c_(attn|proj|fc)\.weight$', name))


def Read(source: Source) -> Adapter:
  """Reads an adapter's files, or raises one error with all that cannot be followed."""
  used = {key: x for key, x in source.Json(ADAPTER_CONFIG).items() if x or key in _KNOWN}
  config = Config(used, f'The adapter {source.name}', {'lora_alpha': 8})
  config.RequireAmong(_IMPLEMENTED)
  config.RefuseOthers(_KNOWN)
  config.Check()
  model_type, tensors = source.Json('config.json').get('model_type'), _Tensors(source)
  factors = {}
  for name in [name for name in tensors if name.endswith('.lora_A.weight')]:
    module = name.removesuffix('.lora_A.weight')
    a, b = tensors.pop(name), tensors.pop(f'{module}.lora_B.weight', None)
    if b is None or (a.ndim, b.ndim) != (2, 2) or not 0 < len(a) == b.shape[1]:
      config.Refuse(f'the lora_A and lora_B of {module} are not two matrices of one rank')
      continue
    scale = _Alpha(config, module) / (math.sqrt(len(a)) if config.Flag('use_rslora') else len(a))
    weight, change = f'{module}.weight', Factors(b.astype(np.float32) * scale, a.astype(np.float32))
    factors[weight] = change.Transposed() if IsInputsFirst(model_type, weight) else change
  for name in tensors:
    if '.lora_' in name:
      config.Refuse(f'{name} is not implemented (only lora_A and lora_B of projections)')
    elif _EMBEDDINGS.search(name) and _HEAD not in tensors:  # PEFT would untie the two.
      config.Refuse(f'{name} is saved without {_HEAD}, which is not implemented')
  if not (factors or tensors):
    config.Refuse(f'{TENSORS} is empty')
  config.Check()
  return Adapter(factors, tensors)


def Fitted(adapter: Adapter, shapes: Mapping[str, tuple[int, ...]], source: Source) -> Adapter:
  """The adapter under the names of its base's tensors, which have those `shapes`."""
  whole = {_InBase(name, shapes): x for name, x in adapter.whole.items()}
  factors = {_InBase(name, shapes): x for name, x in adapter.factors.items()}
  there = {_HEAD: whole[_HEAD].shape, **shapes} if _HEAD in whole else shapes
  needed = [(name, x.shape) for name, x in whole.items()]
  needed += [(name, (len(x.left), x.right.shape[1])) for name, x in factors.items()]
  problems = [
    f'it changes {name} {shape}, which the base '
    + (f'has as {there[name]}' if name in there else 'lacks')
    for name, shape in needed
    if there.get(name) != shape
  ]
  if problems:
    heading = f'The adapter {source.name} does not fit its base_model_name_or_path:'
    raise errors.BadValueError('\n  '.join([heading, *problems[:8]]))
  return Adapter(factors, whole)


def _InBase(name: str, names: Collection[str]) -> str:
  """A model with a head has one more part before its names than the bare model does."""
  if name in names:
    return name
  bare = name.partition('.')[2]
  return next((x for x in names if x == bare or x.partition('.')[2] == name), name)


def _Tensors(source: Source) -> dict[str, np.ndarray]:
  path = source.Find(TENSORS)
  if path is None:
    raise errors.NotSupportedError(
      f'{source.name} has no {TENSORS}. Pickled weights, such as adapter_model.bin, are never '
      'loaded: save them as safetensors first.'
    )
  try:
    tensors = errors.ImportExtra('safetensors.numpy', 'pretrained').load_file(path)
  except errors.ImportExtra('safetensors', 'pretrained').SafetensorError as error:
    raise errors.BadValueError(f'{path} is cut short or is not safetensors: {error}.') from None
  return {name.removeprefix(PREFIX).replace('.base_layer.', '.'): x for name, x in tensors.items()}


def _Alpha(config: Config, module: str) -> float:
  """The keys of `alpha_pattern` are regexes for the ends of names, and the first match counts."""
  patterns = config.Section('alpha_pattern')
  for pattern in patterns.values:
    try:
      if re.fullmatch(rf'(.*\.)?({pattern})', module):
        return patterns.Number(pattern)
    except re.error:
      config.Refuse(f'alpha_pattern has {pattern!r}, which is not a regular expression')
  return config.Number('lora_alpha')
