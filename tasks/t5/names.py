"""What T5X and Hugging Face call the tensors that Mesh TensorFlow named first."""

import re
from collections.abc import Iterable

from zoo.core import errors

_SLOT = re.compile(r'(.+?)(?:_slot_(v|vr|vc|m))?')
_SLOTS = {'v': 'v', 'vr': 'v_row', 'vc': 'v_col', 'm': 'm'}
_IN_BLOCK = re.compile(r'(encoder|decoder)/block_(\d+)/layer_(\d+)/(.+)')
_FINAL_NORM = re.compile(r'(encoder|decoder)/(?:rms_norm|final_layer_norm)/scale')
_BIAS = 'SelfAttention/relative_attention_bias'
_OUTSIDE_BLOCKS = {
  'shared/embedding': 'token_embedder/embedding',
  'decoder/logits/kernel': 'decoder/logits_dense/kernel',
}
_NORMS = {
  ('encoder', 0): 'pre_attention_layer_norm',
  ('encoder', 1): 'pre_mlp_layer_norm',
  ('decoder', 0): 'pre_self_attention_layer_norm',
  ('decoder', 1): 'pre_cross_attention_layer_norm',
  ('decoder', 2): 'pre_mlp_layer_norm',
}
_ATTENTIONS = {
  ('encoder', 'SelfAttention'): 'attention',
  ('decoder', 'SelfAttention'): 'self_attention',
  ('decoder', 'EncDecAttention'): 'encoder_decoder_attention',
}
_PROJECTIONS = {'q': 'query', 'k': 'key', 'v': 'value', 'o': 'out'}


def MeshToT5x(name: str, shared_bias: bool = False) -> str:
  """Returns T5X's name for a weight, a slot of Adafactor or the step.

  Args:
    name: Its name in a Mesh TensorFlow checkpoint.
    shared_bias: Whether a stack has one table of relative biases; see `HasSharedBias`.

  Raises:
    errors.BadValueError: No tensor of T5 has that name.
  """
  if name == 'global_step':
    return 'state/step'
  match = _SLOT.fullmatch(name)
  path = match and _T5xPath(match[1], shared_bias)
  if not (match and path):
    raise errors.BadValueError(f'{name} is not the name of a tensor of T5 in Mesh TensorFlow.')
  return f'state/param_states/{path}/{_SLOTS[match[2]]}' if match[2] else f'target/{path}'


def HasSharedBias(mesh_names: Iterable[str]) -> bool:
  """Returns whether only the first blocks have relative biases, given a checkpoint's names."""
  return all('/block_000/' in name for name in mesh_names if name.endswith(_BIAS))


def _T5xPath(name: str, shared_bias: bool) -> str | None:
  if final := _FINAL_NORM.fullmatch(name):
    return f'{final[1]}/{final[1]}_norm/scale'
  inner = _IN_BLOCK.fullmatch(name)
  if not inner:
    return _OUTSIDE_BLOCKS.get(name)
  stack, layer, sublayer = inner[1], f'{inner[1]}/layers_{int(inner[2])}', int(inner[3])
  match inner[4].split('/'):
    case ['SelfAttention', 'relative_attention_bias']:
      return f'{stack if shared_bias else layer}/relpos_bias/rel_embedding'
    case ['rms_norm' | 'layer_norm', 'scale'] if (stack, sublayer) in _NORMS:
      return f'{layer}/{_NORMS[stack, sublayer]}/scale'
    case ['DenseReluDense', 'wi' | 'wi_0' | 'wi_1' | 'wo' as matrix, 'kernel']:
      return f'{layer}/mlp/{matrix}/kernel'
    case [kind, matrix] if (stack, kind) in _ATTENTIONS and matrix in _PROJECTIONS:
      return f'{layer}/{_ATTENTIONS[stack, kind]}/{_PROJECTIONS[matrix]}/kernel'
  return None


def MeshToFirstRelease(name: str) -> str:
  """Returns the name in checkpoints as old as T5 1.0's, whose norms are called otherwise."""
  return name.replace('rms_norm', 'final_layer_norm' if _FINAL_NORM.match(name) else 'layer_norm')


def MeshToHuggingFace(name: str) -> str:
  """Returns Transformers' name for a weight, given its name in Mesh TensorFlow."""
  outside = {'shared/embedding': 'shared', 'decoder/logits/kernel': 'lm_head'}
  path = outside.get(name) or re.sub('/(kernel|scale)$', '', MeshToFirstRelease(name))
  path = re.sub(r'(block|layer)_(\d+)', lambda match: f'{match[1]}/{int(match[2])}', path)
  return path.replace('/', '.') + '.weight'
