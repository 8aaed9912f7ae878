"""The one table of T5's weights, in Mesh TensorFlow's terms, and its form for the other formats.

Axes: d model, n heads, h head size, f hidden, g the two halves of a gated layer, b buckets, v ids.
"""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

import attrs

from zoo.core.importing.rules import Rule
from zoo.tasks.t5 import names
from zoo.tasks.t5.recipes import Shape

_EMBEDDING = 'shared/embedding'
_SOFTMAX = 'model.softmax.softmax.weight_0'
_LAST_TWO_AXES = re.compile(r'(\(.*?\)|\w+) (\(.*?\)|\w+) ->')


def Mesh(shape: Shape) -> list[Rule]:
  rules = [Rule(_SOFTMAX if shape.tied else 'model.target_emb.wm', _EMBEDDING)]
  if not shape.tied:
    rules.append(Rule(_SOFTMAX, 'decoder/logits/kernel', 'd v -> v d'))
  rules += _Stack(shape, 'encoder', shape.num_layers)
  rules += _Stack(shape, 'decoder', shape.num_decoder_layers)
  return rules


def T5x(shape: Shape) -> list[Rule]:
  return Renamed(Mesh(shape), functools.partial(names.MeshToT5x, shared_bias=shape.shared_bias))


def HuggingFace(shape: Shape) -> list[Rule]:
  """Transformers stores every matrix but the embedding table transposed."""
  transposed = [
    attrs.evolve(rule, pattern=_LAST_TWO_AXES.sub(r'\2 \1 ->', rule.pattern))
    for rule in Mesh(shape)
  ]
  return Renamed(transposed, names.MeshToHuggingFace)


def Renamed(rules: Iterable[Rule], rename: Callable[[str], str]) -> list[Rule]:
  return [attrs.evolve(rule, sources=tuple(map(rename, rule.sources))) for rule in rules]


def _Stack(shape: Shape, side: str, depth: int) -> Iterator[Rule]:
  stack = f'model.{side}.stack'
  sublayers = ['self_atten', *['cross_atten'] * (side == 'decoder'), 'fflayer']
  for i in range(depth):
    layer, block = f'{stack}.x_layers[{i}]', f'{side}/block_{i:03d}'
    for j, kind in enumerate(sublayers):
      ours, theirs = f'{layer}.{kind}', f'{block}/layer_{j:03d}'
      yield Rule(f'{ours}.layer_norm.scale', f'{theirs}/rms_norm/scale')
      if kind == 'fflayer':
        yield from _FeedForward(f'{ours}.fflayer', f'{theirs}/DenseReluDense', shape.gated)
      else:
        name = 'SelfAttention' if kind == 'self_atten' else 'EncDecAttention'
        yield from _Attention(f'{ours}.atten', f'{theirs}/{name}')
    if i == 0 or not shape.shared_bias:
      owner = stack if shape.shared_bias else f'{layer}.self_atten.atten'
      table = f'{block}/layer_000/SelfAttention/relative_attention_bias'
      yield Rule(f'{owner}.logit_bias.wm', table, 'n b -> b n')
  yield Rule(f'{stack}.final_ln.scale', f'{side}/rms_norm/scale')


def _Attention(ours: str, theirs: str) -> Iterator[Rule]:
  yield Rule(f'{ours}.query.w', f'{theirs}/q', 'd (n h) -> d n h')
  yield Rule(f'{ours}.key.w', f'{theirs}/k', 'd (n h) -> d n h')
  yield Rule(f'{ours}.value.w', f'{theirs}/v', 'd (n h) -> d n h')
  yield Rule(f'{ours}.post.w', f'{theirs}/o', '(n h) d -> d n h')


def _FeedForward(ours: str, theirs: str, gated: bool) -> Iterator[Rule]:
  if gated:  # T5 activates wi_0, and we the second half.
    halves = f'{theirs}/wi_1/kernel', f'{theirs}/wi_0/kernel'
    yield Rule(f'{ours}.fc[0].w', halves, 'g d f -> d (g f)')
  else:
    yield Rule(f'{ours}.fc[0].w', f'{theirs}/wi/kernel', 'd f -> d f')
  yield Rule(f'{ours}.fc[1].w', f'{theirs}/wo/kernel', 'f d -> f d')
