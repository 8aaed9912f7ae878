"""A layer as JSON data, from which it is built again without its weights.

A layer may depend on the model around it, for its adapters and its tokenizer. So the data holds
the params and assets of the whole model, and the layer's place in it.
"""

import base64
import enum
import pathlib
import tempfile
from typing import NamedTuple

import attrs
import tensorflow as tf

from zoo.core import base_layer, codec_task, errors, hyperparams
from zoo.core.config import json_form, symbols, tree
from zoo.core.graph import weights
from zoo.core.nn import lora
from zoo.core.system.json_value import Json

_PLACE = "A KerasLayer's config"


class Blueprint(NamedTuple):
  """All but the values of the weights.

  Attributes:
    params: Those of the whole model.
    assets: The files of its codec by name, in Base64.
    path: The layer's path in the model's `theta`.
    always_eval: Whether the layer is in eval mode even in training.
  """

  params: Json
  assets: dict[str, str]
  path: str
  always_eval: bool


def Root(layer: base_layer.BaseLayer) -> base_layer.BaseLayer:
  """The model that the layer is a part of, which may be the layer itself."""
  return layer if layer.parent is None else Root(layer.parent)


def Variables(layer: base_layer.BaseLayer) -> dict[str, tf.Variable]:
  """What the layer computes from, by name: its own variables, and any adapters of those."""
  own = weights.ByName(layer.vars)
  factors = [
    factor
    for adapters in base_layer.DescendantsOfType(Root(layer), lora.Lora)
    for name in own
    if name in adapters.params.shapes
    for factor in adapters.Factors(name)
  ]
  return own | {weights.Name(each): each for each in factors}


def Of(layer: base_layer.BaseLayer) -> Blueprint:
  """Describes a layer, or refuses one that `Build` could not make again."""
  root, assets = Root(layer), {}
  for task in base_layer.DescendantsOfType(root, codec_task.CodecTask):
    if task is not root:
      raise errors.NotSupportedError(
        f'Keras cannot save a part of a model that holds another task, as {task.path} is. Use '
        'save_weights.'
      )
    for each in task.codec.assets:
      if each.is_ready:
        assets[each.params.name + each.SUFFIX] = base64.b64encode(each.content).decode()
  params = json_form.ToJson(_WithFilesIn(root.params, ''))
  try:
    json_form.FromJson(params, f'The config of {root.path}', _ImportedClass)
  except errors.UserError as error:
    raise errors.NotSupportedError(
      f'Keras cannot save {layer.path}. {error} save_weights still works.'
    ) from None
  always_eval = base_layer.IsInEvalModeForGood(layer)
  return Blueprint(params, assets, base_layer.ThetaPath(layer), always_eval)


def Build(blueprint: Blueprint) -> base_layer.BaseLayer:
  """The layer, with random weights. Those of the model around it are not allocated."""
  params = json_form.FromJson(blueprint.params, _PLACE, _ImportedClass)
  if not base_layer.IsLayerParams(params):
    raise errors.BadValueError(f'{_PLACE} does not describe a layer.')
  with tempfile.TemporaryDirectory() as folder:
    for name, content in blueprint.assets.items():
      pathlib.Path(_Inside(folder, name)).write_bytes(base64.b64decode(content))
    params = _WithFilesIn(params, folder)
    needed = Variables(base_layer.Outline(params).GetDescendant(blueprint.path))

    def Factory(spec: weights.VariableSpec) -> tf.Variable:
      factory = weights.RandomValues() if spec.name in needed else weights.ShapesOnly
      return factory(attrs.evolve(spec, source=None))

    layer = params.Instantiate(variable_factory=Factory).GetDescendant(blueprint.path)
  if blueprint.always_eval:
    base_layer._KeepInEvalMode(layer)
  return layer


def _WithFilesIn(params: hyperparams.Params, folder: str) -> hyperparams.Params:
  """A copy that has no input, and whose assets are read from `folder` and nowhere else."""
  params = params.Copy()
  if issubclass(params.cls, codec_task.CodecTask):
    params.input = None
  for _, node in tree.Subtrees(params):
    if 'assets_dir' in node:
      node.Set(assets_dir=folder, path=node.path and _Inside(folder, node.path))
  return params


def _Inside(folder: str, name: str) -> str:
  return str(pathlib.Path(folder, pathlib.Path(name).name))


def _ImportedClass(name: str) -> type:
  """A file from elsewhere may neither import a module nor have a function called."""
  found = symbols.Resolve(name, may_import=False)
  if not (isinstance(found, type) and issubclass(found, hyperparams.Configurable | enum.Enum)):
    raise errors.BadValueError(f'A param holds {name}, which is not a class with Params.')
  return found
