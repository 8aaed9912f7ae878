"""An embedder's pooling, later layers and prompt as the files of Sentence Transformers."""

import numpy as np

from zoo.core import base_layer, errors, layers
from zoo.core.importing import rules
from zoo.core.system.json_value import Json
from zoo.tasks.bert import pooling
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.formats import sentence_transformers
from zoo.tasks.bert.formats.sentence_transformers import ACTIVATIONS, MODES, NORM

_THEIR_ACTIVATIONS = {ours: theirs for theirs, ours in ACTIVATIONS.items()}


def Files(task: Embedder) -> dict[str, Json | bytes]:
  """Returns the files by name, in the older layout, which every release reads."""
  p, kinds = task.params, ['Transformer', 'Pooling']
  files: dict[str, Json | bytes] = {
    'sentence_bert_config.json': {'max_seq_length': p.codec.max_length},
    '1_Pooling/config.json': _PoolingConfig(task),
  }
  for layer in task.after_pooling:
    kind, config = _Module(layer)
    folder = f'{len(kinds)}_{kind}'
    kinds.append(kind)
    if config:
      files[f'{folder}/config.json'] = config
      files[f'{folder}/model.safetensors'] = _Weights(task, layer)
  if p.normalize:
    kinds.append('Normalize')
  files['modules.json'] = [
    {
      'idx': i,
      'name': str(i),
      'path': f'{i}_{kind}' if i else '',
      'type': f'sentence_transformers.models.{kind}',
    }
    for i, kind in enumerate(kinds)
  ]
  settings: dict[str, Json] = {'truncate_dim': p.truncate_dim} if p.truncate_dim else {}
  prompts = {'default': task.codec.prompt}
  if (passage_prompt := getattr(p.codec, 'passage_prompt', None)) is not None:
    prompts |= {'query': task.codec.prompt, 'document': passage_prompt}
  if any(prompts.values()):
    settings |= {'prompts': prompts, 'default_prompt_name': 'default'}
  if settings:
    files['config_sentence_transformers.json'] = settings
  return files


def _PoolingConfig(task: Embedder) -> dict[str, Json]:
  modes = task.pooling_modes
  if task.uses_pooler:
    raise errors.NotSupportedError(
      f'task.pooling is {task.params.pooling!r}, but Sentence Transformers needs '
      f'{" or ".join(MODES)}.'
    )
  config: dict[str, Json] = {'word_embedding_dimension': task.encoder.dim}
  if modes == [name for name in MODES if name in modes]:
    config |= {mode.flag: name in modes for name, mode in MODES.items()}
  else:  # Only the newer layout can give their order.
    config['pooling_mode'] = [MODES[name].name for name in modes]
  if not task.params.include_prompt:
    config['include_prompt'] = False
  return config


def _Module(layer: base_layer.BaseLayer) -> tuple[str, dict[str, Json]]:
  """Returns the class and the config of the module that computes as a layer does."""
  p = layer.params
  if p.cls is pooling.Normalize:
    return 'Normalize', {}
  if p.cls is layers.LayerNorm and p.direct_scale and p.epsilon == NORM.epsilon:
    return 'LayerNorm', {'dimension': p.input_dim}
  if p.cls is not pooling.Dense or p.activation not in _THEIR_ACTIVATIONS:
    raise errors.NotSupportedError(
      f'Sentence Transformers has no module for this {p.cls.__name__} of task.after_pooling. A '
      'SavedModel can hold it: leave out --format.'
    )
  config = {
    'in_features': p.input_dim,
    'out_features': p.output_dim,
    'bias': p.has_bias,
    'activation_function': _THEIR_ACTIVATIONS[p.activation],
  }
  return 'Dense', config | ({'use_residual': True} if p.residual else {})


def _Weights(task: Embedder, layer: base_layer.BaseLayer) -> bytes:
  tensors = rules.Backwards(
    sentence_transformers.StageRules(layer),
    lambda path: np.asarray(task.vars.GetItem(path), np.float32),
  )
  return errors.ImportExtra('safetensors.numpy', 'pretrained').save(tensors, {'format': 'pt'})
