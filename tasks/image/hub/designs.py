"""ViT, DINOv2 and ResNet in Transformers: each one's config and tensors, in both directions."""

import abc
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from zoo.core import base_layer, hyperparams
from zoo.core.importing.configs import Config
from zoo.core.importing.hub_names import ACTIVATIONS, THEIR_ACTIVATIONS
from zoo.core.importing.rules import Rule
from zoo.core.importing.source import Json
from zoo.core.importing.stacks import (
  AttentionNames,
  FeedForwardNames,
  NormRules,
  StackNames,
  StackRules,
)
from zoo.tasks.image import recipes, resnet, vit
from zoo.tasks.image.encoders import ImageEncoder


class Design(abc.ABC):
  """One `model_type`.

  Attributes:
    TYPE: That type, which also starts the names of an encoder that was saved with a head.
    NAME: What starts the names of its classes.
    PROCESSOR: Its usual image processor.
    HEAD: The name of its output layer.
    DEFAULTS: Every key that is read, with what Transformers assumes if it is left out.
    FIXED: Keys of which only some values are implemented.
  """

  TYPE: ClassVar[str]
  NAME: ClassVar[str]
  PROCESSOR: ClassVar[str]
  HEAD: ClassVar[str] = 'classifier'
  DEFAULTS: ClassVar[Mapping[str, Json]]
  FIXED: ClassVar[Mapping[str, Sequence[Json]]] = {}

  @abc.abstractmethod
  def Encoder(self, config: Config, for_classifier: bool) -> hyperparams.Params:
    """The params of the encoder that a config describes."""

  @abc.abstractmethod
  def Keys(self, encoder: ImageEncoder) -> dict[str, Json]:
    """The way back: the config of this design that is nearest to an encoder."""

  @abc.abstractmethod
  def Rules(self, encoder: ImageEncoder, prefix: str) -> Iterator[Rule]:
    """Yields a rule for each of an encoder's variables. `prefix` starts the tensors' names."""


class Vit(Design):
  """The Vision Transformer of Dosovitskiy et al. (2021)."""

  TYPE, NAME, PROCESSOR = 'vit', 'ViT', 'ViT'
  _SHARED_DEFAULTS: ClassVar[dict[str, Json]] = {
    'hidden_size': 768,
    'num_hidden_layers': 12,
    'num_attention_heads': 12,
    'hidden_act': 'gelu',
    'image_size': 224,
  }
  DEFAULTS = _SHARED_DEFAULTS | {
    'intermediate_size': 3072,
    'patch_size': 16,
    'layer_norm_eps': 1e-12,
  }
  FIXED = {'qkv_bias': [True], 'pruned_heads': [{}]}
  _NORMS: ClassVar[tuple[str, str]] = 'layernorm_before', 'layernorm_after'
  _FEED_FORWARD: ClassVar[tuple[str, str]] = 'intermediate.dense', 'output.dense'

  def Encoder(self, config: Config, for_classifier: bool) -> hyperparams.Params:
    return self._Transformer(config, config.Size('intermediate_size'), layer_scale=False)

  def Keys(self, encoder: ImageEncoder) -> dict[str, Json]:
    height, width, _ = encoder.params.input_shape
    return self._SharedKeys(encoder) | {
      'intermediate_size': encoder.params.trunk.stack.hidden_dim,
      'image_size': height if height == width else [height, width],
    }

  def Rules(self, encoder: ImageEncoder, prefix: str) -> Iterator[Rule]:
    start = f'{prefix}embeddings.'
    patches, size = f'{start}patch_embeddings.projection', encoder.params.patch_size
    pattern, sides = 'd c h w -> (h w c) d', {'h': size, 'w': size}
    yield Rule('encoder.patch_emb.w', f'{patches}.weight', pattern, sizes=sides)
    yield Rule('encoder.patch_emb.b', f'{patches}.bias')
    yield Rule('encoder.class_token', f'{start}cls_token', '1 t d -> t d')
    yield Rule('encoder.positions', f'{start}position_embeddings', '1 t d -> t d')
    query, key, value = (f'attention.attention.{part}' for part in ('query', 'key', 'value'))
    inner, outer = self._FEED_FORWARD
    names = StackNames(
      layer=prefix + 'encoder.layer.{}.',
      self_attention=AttentionNames(
        inputs=(query, key, value), output='attention.output.dense', norm=self._NORMS[0]
      ),
      feed_forward=FeedForwardNames(inner=inner, outer=outer, norm=self._NORMS[1]),
      final_norm=f'{prefix}layernorm',
    )
    yield from StackRules(encoder.trunk.stack, names)

  def _Transformer(self, config: Config, hidden_dim: int, layer_scale: bool) -> hyperparams.Params:
    patch_size = config.Size('patch_size')
    match config.values['image_size']:
      case [int(height), int(width)]:
        pass
      case _:
        height = width = config.Size('image_size')
    if min(height, width) < patch_size:
      config.Refuse('image_size must be at least patch_size')
      height = width = patch_size
    return recipes.ClassTokenVit(
      patch_size=patch_size,
      position_grid=(height // patch_size, width // patch_size),
      num_layers=config.Size('num_hidden_layers'),
      model_dim=config.Size('hidden_size'),
      hidden_dim=hidden_dim,
      num_heads=config.Size('num_attention_heads'),
      activation=config.Choice('hidden_act', ACTIVATIONS),
      epsilon=config.Number('layer_norm_eps'),
      layer_scale=layer_scale,
    )

  def _SharedKeys(self, encoder: ImageEncoder) -> dict[str, Json]:
    stack = encoder.params.trunk.stack
    activation = stack.transformer_layer_params_tpl.tr_fflayer_tpl.activation
    return {
      'patch_size': encoder.params.patch_size,
      'num_hidden_layers': stack.num_layers,
      'hidden_size': stack.mdl_dim,
      'num_attention_heads': stack.num_atten_heads,
      'hidden_act': THEIR_ACTIVATIONS.get(activation, 'gelu'),
      'layer_norm_eps': stack.layernorm_tpl.epsilon,
    }


class Dinov2(Vit):
  """DINOv2 (Oquab et al., 2024): a ViT with LayerScale, whose head also reads the patches' mean."""

  TYPE, NAME, PROCESSOR = 'dinov2', 'Dinov2', 'Bit'
  DEFAULTS = Vit._SHARED_DEFAULTS | {'mlp_ratio': 4, 'patch_size': 14, 'layer_norm_eps': 1e-6}
  FIXED = {**Vit.FIXED, 'use_swiglu_ffn': [False]}
  _NORMS = 'norm1', 'norm2'
  _FEED_FORWARD = 'mlp.fc1', 'mlp.fc2'

  def Encoder(self, config: Config, for_classifier: bool) -> hyperparams.Params:
    hidden_dim = config.Size('hidden_size') * config.Size('mlp_ratio')
    p = self._Transformer(config, hidden_dim, layer_scale=True)
    return p.Set(append_patch_mean=for_classifier)

  def Keys(self, encoder: ImageEncoder) -> dict[str, Json]:
    p = encoder.params
    return self._SharedKeys(encoder) | {
      'mlp_ratio': max(p.trunk.stack.hidden_dim // p.trunk.stack.mdl_dim, 1),
      'image_size': p.position_grid[0] * p.patch_size,
      'use_mask_token': False,
    }

  def Rules(self, encoder: ImageEncoder, prefix: str) -> Iterator[Rule]:
    yield from super().Rules(encoder, prefix)
    for i, layer in enumerate(encoder.trunk.stack.x_layers):
      for number, half in enumerate((layer.self_atten, layer.fflayer), 1):
        name = f'{prefix}encoder.layer.{i}.layer_scale{number}.lambda1'
        yield Rule(f'{base_layer.ThetaPath(half)}.layer_scale', name)


class ResNet(Design):
  """The residual network of He et al. (2016)."""

  TYPE, NAME, PROCESSOR = 'resnet', 'ResNet', 'ConvNext'
  HEAD = 'classifier.1'
  DEFAULTS = {
    'embedding_size': 64,
    'hidden_sizes': [256, 512, 1024, 2048],
    'depths': [3, 4, 6, 3],
    'layer_type': 'bottleneck',
    'downsample_in_first_stage': False,
    'downsample_in_bottleneck': False,
  }
  FIXED = {'hidden_act': ['relu']}
  _BLOCKS = {'basic': resnet.BasicBlock, 'bottleneck': resnet.BottleneckBlock}

  def Encoder(self, config: Config, for_classifier: bool) -> hyperparams.Params:
    block = config.Choice('layer_type', self._BLOCKS).Params()
    if 'stride_first' in block:
      block.stride_first = config.Flag('downsample_in_bottleneck')
    return resnet.ResNet.Params().Set(
      stem_dim=config.Size('embedding_size'),
      stage_dims=_Sizes(config, 'hidden_sizes'),
      stage_depths=_Sizes(config, 'depths'),
      stride_in_first_stage=config.Flag('downsample_in_first_stage'),
      block_tpl=block,
    )

  def Keys(self, encoder: ImageEncoder) -> dict[str, Json]:
    p = encoder.params
    return {
      'embedding_size': p.stem_dim,
      'hidden_sizes': list(p.stage_dims),
      'depths': list(p.stage_depths),
      'layer_type': 'basic' if p.block_tpl.cls is resnet.BasicBlock else 'bottleneck',
      'downsample_in_first_stage': p.stride_in_first_stage,
      'downsample_in_bottleneck': getattr(p.block_tpl, 'stride_first', False),
    }

  def Rules(self, encoder: ImageEncoder, prefix: str) -> Iterator[Rule]:
    yield from _ConvolutionRules(encoder.stem, f'{prefix}embedder.embedder')
    names = [
      f'{prefix}encoder.stages.{stage}.layers.{i}'
      for stage, depth in enumerate(encoder.params.stage_depths)
      for i in range(depth)
    ]
    for block, name in zip(encoder.blocks, names, strict=True):
      for i, convolution in enumerate(block.branch):
        yield from _ConvolutionRules(convolution, f'{name}.layer.{i}')
      if 'shortcut' in block.children:
        yield from _ConvolutionRules(block.shortcut, f'{name}.shortcut')


BY_TYPE: dict[str, Design] = {each.TYPE: each for each in (Vit(), Dinov2(), ResNet())}


def Of(encoder: ImageEncoder) -> Design | None:
  """The design that is nearest to an encoder, if any is."""
  if isinstance(encoder, resnet.ResNet):
    return BY_TYPE['resnet']
  if not isinstance(encoder, vit.ClassTokenTransformer):
    return None
  is_scaled = isinstance(encoder.trunk.stack.x_layers[0].fflayer, vit.ScaledFeedForwardLayer)
  return BY_TYPE['dinov2' if is_scaled else 'vit']


def _Sizes(config: Config, key: str) -> list[int]:
  sizes = config.values[key]
  if isinstance(sizes, list) and sizes and all(type(x) is int and x > 0 for x in sizes):
    return sizes
  config.Refuse(f'{key} must be a list of whole numbers above 0, not {sizes!r:.100}')
  return [1]


def _ConvolutionRules(layer: base_layer.BaseLayer, name: str) -> Iterator[Rule]:
  path = base_layer.ThetaPath(layer)
  yield Rule(f'{path}.w', f'{name}.convolution.weight', 'o i h w -> h w i o')
  yield from NormRules(layer, f'{name}.normalization')
  yield Rule(f'{path}.mean', f'{name}.normalization.running_mean')
  yield Rule(f'{path}.variance', f'{name}.normalization.running_var')
