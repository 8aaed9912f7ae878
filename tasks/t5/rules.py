"""Where T5's weights are, in Mesh TensorFlow's terms, and the same table for the other formats."""

import functools
from collections.abc import Callable, Iterable

import attrs

from zoo.core import activations
from zoo.core.importing import stacks
from zoo.core.importing.rules import Rule
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.tasks.t5 import names

_EMBEDDING = 'shared/embedding'
_SOFTMAX = 'model.softmax.softmax.weight_0'
_MESH = stacks.Style(kernel='', scale='/scale', outputs_first=False)


def Mesh(model: EncoderDecoder, style: stacks.Style = _MESH) -> list[Rule]:
  """The rules of a task's `model`."""
  if model.params.target_emb is None:
    rules = [Rule(_SOFTMAX, _EMBEDDING)]
  else:
    rules = [
      Rule('model.target_emb.wm', _EMBEDDING),
      Rule(_SOFTMAX, 'decoder/logits/kernel', f'{style.Axes("d", "v")} -> v d'),
    ]
  for side in ('encoder', 'decoder'):
    stack = model.children[side].stack
    gated = activations.DimMultiplier(stack.x_layers[0].fflayer.params.activation) == 2
    rules += stacks.StackRules(stack, _StackNames(side, gated, style))
  return rules


def T5x(model: EncoderDecoder) -> list[Rule]:
  shared_bias = model.encoder.stack.params.logit_bias_tpl is not None
  return Renamed(Mesh(model), functools.partial(names.MeshToT5x, shared_bias=shared_bias))


def HuggingFace(model: EncoderDecoder) -> list[Rule]:
  """Transformers stores every matrix but the embedding table transposed."""
  return Renamed(Mesh(model, attrs.evolve(_MESH, outputs_first=True)), names.MeshToHuggingFace)


def Renamed(rules: Iterable[Rule], rename: Callable[[str], str]) -> list[Rule]:
  return [attrs.evolve(rule, sources=tuple(map(rename, rule.sources))) for rule in rules]


def _StackNames(side: str, gated: bool, style: stacks.Style) -> stacks.StackNames:
  last = 'layer_002' if side == 'decoder' else 'layer_001'
  dense = f'{last}/DenseReluDense'
  halves = f'{dense}/wi_1/kernel', f'{dense}/wi_0/kernel'  # T5 activates wi_0.
  return stacks.StackNames(
    layer=side + '/block_{:03d}/',
    self_attention=_AttentionNames('layer_000', 'SelfAttention'),
    cross_attention=_AttentionNames('layer_001', 'EncDecAttention'),
    feed_forward=stacks.FeedForwardNames(
      inner=halves if gated else f'{dense}/wi/kernel',
      outer=f'{dense}/wo/kernel',
      norm=f'{last}/rms_norm',
    ),
    final_norm=f'{side}/rms_norm',
    style=style,
  )


def _AttentionNames(layer: str, kind: str) -> stacks.AttentionNames:
  start = f'{layer}/{kind}'
  return stacks.AttentionNames(
    inputs=(f'{start}/q', f'{start}/k', f'{start}/v'),
    output=f'{start}/o',
    norm=f'{layer}/rms_norm',
    logit_bias=f'{start}/relative_attention_bias',
  )
