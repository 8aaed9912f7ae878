"""The rules of a Transformer stack, from the names that another program gives to its parts.

Which weights there are, such as biases, is read from the stack itself. Axes: d model, n heads,
h head size, p query, key or value, g the halves of a gated layer, b buckets, e experts, i inputs,
o outputs.
"""

from collections.abc import Iterable, Iterator

import attrs

from zoo.core import base_layer
from zoo.core.config import tree
from zoo.core.importing.rules import Rule


@attrs.frozen(kw_only=True)
class Style:
  """How a format stores a projection and a norm. The defaults are PyTorch's.

  Attributes:
    kernel: What follows a projection's name for its matrix.
    bias: What follows it for its bias.
    scale: What follows a norm's name for its scale.
    shift: What follows it for its bias.
    outputs_first: Whether a matrix is [out, in], rather than [in, out].
  """

  kernel: str = '.weight'
  bias: str = '.bias'
  scale: str = '.weight'
  shift: str = '.bias'
  outputs_first: bool = True

  def Axes(self, inputs: str, outputs: str) -> str:
    """Returns the einops axes of a stored matrix, given those of its inputs and its outputs."""
    return f'{outputs} {inputs}' if self.outputs_first else f'{inputs} {outputs}'


PYTORCH = Style()


@attrs.frozen(kw_only=True)
class AttentionNames:
  """The names of an attention's parts, after those of its layer.

  Attributes:
    inputs: The query, key and value projections, or one name if they are fused in that order.
    output: The output projection.
    norm: The norm before or after it.
    logit_bias: The whole name of its table of relative biases, if it has one.
    head_norms: The norms of the queries and of the keys, if it has them.
    post_norm: The norm after it, if `norm` is before it and it has both.
  """

  inputs: tuple[str, str, str] | str
  output: str
  norm: str
  logit_bias: str = ''
  head_norms: tuple[str, str] = ('', '')
  post_norm: str = ''


@attrs.frozen(kw_only=True)
class FeedForwardNames:
  """The names of a feed-forward layer's parts, after those of its layer.

  Attributes:
    inner: The first projection or, if it is gated, its linear half and then its activated half.
    outer: The second projection.
    norm: The norm before or after it.
    post_norm: The norm after it, if `norm` is before it and it has both.
    router: That of a mixture of experts. `inner` and `outer` then have a format field for the
      expert's number.
  """

  inner: tuple[str, str] | str
  outer: str
  norm: str
  post_norm: str = ''
  router: str = ''


@attrs.frozen(kw_only=True)
class StackNames:
  """What a format calls the parts of a stack.

  Attributes:
    layer: The start of a layer's names, with a format field for its number: `layers.{}.`.
    final_norm: The norm after the last layer, if there is one. A table of relative biases that all
      layers share is the first layer's `logit_bias`.
  """

  layer: str
  self_attention: AttentionNames
  feed_forward: FeedForwardNames
  cross_attention: AttentionNames | None = None
  final_norm: str = ''
  style: Style = PYTORCH


def StackRules(stack: base_layer.BaseLayer, names: StackNames) -> list[Rule]:
  """Returns the rules that fill a Transformer stack.

  Args:
    stack: A `StackedTransformerLayers` within a model, which may be an abstract one.
    names: What the checkpoint calls its parts.
  """
  style = names.style
  rules: list[Rule] = []
  for i, layer in enumerate(stack.x_layers):
    start = names.layer.format(i)
    rules += _Attention(layer.self_atten, start, names.self_attention, style)
    if names.cross_attention and 'cross_atten' in layer.children:
      rules += _Attention(layer.cross_atten, start, names.cross_attention, style)
    rules += _FeedForward(layer.fflayer, start, names.feed_forward, style)
  rules += _LogitBias(stack, names.layer.format(0), names.self_attention, style)
  if names.final_norm and 'final_ln' in stack.children:
    rules += NormRules(stack.final_ln, names.final_norm, style)
  return rules


def LinearRules(layer: base_layer.BaseLayer, name: str, style: Style = PYTORCH) -> list[Rule]:
  """Returns the rules that fill a projection.

  Args:
    layer: A layer whose `w` is [in, out], and which may have a bias `b`.
    name: The checkpoint's name for it, without the ending of its kernel or its bias.
    style: How the checkpoint stores projections.
  """
  return _Present(
    layer,
    Rule('w', name + style.kernel, f'{style.Axes("i", "o")} -> i o'),
    Rule('b', name + style.bias),
  )


def NormRules(layer: base_layer.BaseLayer, name: str, style: Style = PYTORCH) -> list[Rule]:
  """Returns the rules that fill a norm's `scale` and any `bias`. See `LinearRules`."""
  return _Present(layer, Rule('scale', name + style.scale), Rule('bias', name + style.shift))


def _Present(layer: base_layer.BaseLayer, *rules: Rule) -> list[Rule]:
  """Those of the rules whose variables the layer has, with their full paths."""
  path, own = base_layer.ThetaPath(layer), layer.vars
  return [attrs.evolve(x, target=tree.Join(path, x.target)) for x in rules if x.target in own]


def _Attention(
  layer: base_layer.BaseLayer, start: str, names: AttentionNames, style: Style
) -> Iterator[Rule]:
  atten = layer.atten
  for i, projection in enumerate((atten.query, atten.key, atten.value)):
    if isinstance(names.inputs, str):
      name, heads, parts, part = start + names.inputs, '(p n h)', 'p ', i
    else:
      name, heads, parts, part = start + names.inputs[i], '(n h)', '', None
    yield from _Present(
      projection,
      Rule('w', name + style.kernel, f'{style.Axes("d", heads)} -> {parts}d n h', part),
      Rule('b', name + style.bias, f'{heads} -> {parts}n h', part),
    )
  yield from _Present(
    atten.post,
    Rule('w', start + names.output + style.kernel, f'{style.Axes("(n h)", "d")} -> d n h'),
    Rule('b', start + names.output + style.bias),
  )
  yield from _LogitBias(atten, start, names, style)
  yield from _Norms(
    atten, start, style, zip(('query_norm', 'key_norm'), names.head_norms, strict=True)
  )
  yield from _ResidualNorms(layer, start, names, style)


def _LogitBias(
  owner: base_layer.BaseLayer, start: str, names: AttentionNames, style: Style
) -> list[Rule]:
  if not (names.logit_bias and 'logit_bias' in owner.children):
    return []
  rule = Rule('wm', start + names.logit_bias, f'{style.Axes("n", "b")} -> b n')
  return _Present(owner.logit_bias, rule)


def _FeedForward(
  layer: base_layer.BaseLayer, start: str, names: FeedForwardNames, style: Style
) -> Iterator[Rule]:
  branch = layer.fflayer
  router = Rule('router', start + names.router + style.kernel, f'{style.Axes("d", "e")} -> d e')
  yield from _Present(branch, router)
  halves = [names.inner] if isinstance(names.inner, str) else names.inner
  for i, expert in enumerate(branch.children.get('experts', [branch])):
    inner = [start + name.format(i) for name in halves]
    yield from _Projections(expert, inner, start + names.outer.format(i), style)
  yield from _ResidualNorms(layer, start, names, style)


def _Projections(
  net: base_layer.BaseLayer, inner: list[str], outer: str, style: Style
) -> Iterator[Rule]:
  first, second = net.fc
  if len(inner) == 1:
    yield from LinearRules(first, inner[0], style)
  else:
    yield from _Present(
      first,
      Rule('w', [x + style.kernel for x in inner], f'g {style.Axes("i", "o")} -> i (g o)'),
      Rule('b', [x + style.bias for x in inner], 'g o -> (g o)'),
    )
  yield from LinearRules(second, outer, style)


def _ResidualNorms(
  layer: base_layer.BaseLayer, start: str, names: AttentionNames | FeedForwardNames, style: Style
) -> Iterator[Rule]:
  norms = {
    'layer_norm': names.norm,
    'pre_layer_norm': names.norm,
    'post_layer_norm': names.post_norm,
  }
  return _Norms(layer, start, style, norms.items())


def _Norms(
  layer: base_layer.BaseLayer, start: str, style: Style, names: Iterable[tuple[str, str]]
) -> Iterator[Rule]:
  """`names` pairs the children that the layer may have with what the format calls them."""
  for child, name in names:
    if name and child in layer.children:
      yield from NormRules(layer.children[child], start + name, style)
