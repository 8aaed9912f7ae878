"""`Frozen`: a trained model as a child of another, such as a teacher."""

import functools
import pathlib
from collections.abc import Callable
from typing import Any, Self

import attrs
import numpy as np
import tensorflow as tf

from zoo.core import base_layer, errors, hyperparams
from zoo.core.checkpoints import bundle, directory, restore
from zoo.core.config import checks, tree
from zoo.core.graph import weights
from zoo.core.importing import engine
from zoo.core.nested_map import NestedMap
from zoo.core.nn import freezing
from zoo.core.training.optimizer_state import AverageName


class Frozen(freezing.Freezer):
  """Holds a layer or a task as `model`, with the weights of a run or of a pretrained model.

  They never train and are left out of checkpoints, and the model is always in eval mode.
  """

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'model', None, 'The params of the layer or the task to freeze.', validator=checks.TEMPLATE
    )
    p.Define(
      'source',
      '',
      "The logdir or checkpoint that holds the model's weights; empty to use its `pretrained`.",
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    if not (
      base_layer.IsLayerParams(p.model) and (p.source or getattr(p.model, 'pretrained', None))
    ):
      raise errors.BadValueError(
        f'{tree.PathOf(p) or self.path} needs a `model`, and a `source` unless that is pretrained.'
      )
    self._model_params = p.model.Copy().Set(name=p.model.name or 'task')
    if p.source:
      self._UseAssetsOfSource()
    self._scope, outer = '/'.join(self._Scopes()) + '/', self._site.factory

    def Factory(spec: weights.VariableSpec) -> tf.Variable:
      read = functools.partial(self._Value, spec.name.removeprefix(self._scope))
      return outer(attrs.evolve(spec, trainable=False, source=read))

    site = attrs.evolve(self._ChildSite('model'), factory=Factory, always_eval=True)
    self._children['model'] = self._Build(self._model_params, 'model', 'model', site)

  def FProp(self, theta: NestedMap, *args: Any, **kwargs: Any) -> Any:
    """Calls the `FProp` of the frozen model, and returns its results."""
    return self.model.FProp(theta.model, *args, **kwargs)

  def FrozenVariables(self) -> list[tf.Variable]:
    return self.vars.Flatten()

  def _UseAssetsOfSource(self) -> None:
    """Points the model at its source's vocabularies, unless the run has copied them."""
    for _, node in tree.Subtrees(self._model_params):
      if 'assets_dir' in node and not (node.assets_dir and pathlib.Path(node.assets_dir).exists()):
        node.assets_dir = str(AssetsBeside(OpenSource(self.params)))

  def _Value(self, name: str) -> np.ndarray:
    return self._readers[name]()

  @functools.cached_property
  def _readers(self) -> dict[str, Callable[[], np.ndarray]]:
    """What reads each weight, by its name outside this layer. The whole fit is checked first."""
    outline = base_layer.Outline(self._model_params)
    if freezing.AddedNames(outline):
      raise errors.NotSupportedError(
        f'{self.path} cannot freeze a model that has adapters or frozen parts. Export that model, '
        'and freeze the export.'
      )
    importer = None if self.params.source else ImporterOf(self._model_params)
    if importer is not None:
      readers, report = engine.Readers(outline, importer.LayoutFor(outline), importer.source.name)
      if report.fresh:
        raise errors.BadValueError(
          f'{self.path} would freeze {report.fresh[0]} at random: {importer.source.name} lacks it.'
        )
      return readers
    reader, specs = OpenSource(self.params), weights.ByName(outline.vars)
    try:
      restore.RequireFit(reader, specs, restore.IsWeight)
    except errors.BadValueError as error:
      place = tree.PathOf(self.params)
      raise errors.BadValueError(f'{place} does not fit its source. {error}') from None
    # A run that keeps moving averages predicts with those.
    stored = {
      name: AverageName(name) if AverageName(name) in reader.shapes else name for name in specs
    }
    return {name: functools.partial(reader.Get, key) for name, key in stored.items()}


def ImporterOf(model: hyperparams.Params) -> engine.Importer | None:
  pretrained = getattr(model, 'pretrained', None)
  return None if pretrained is None else pretrained.Instantiate()


def OpenSource(frozen: tree.Tree) -> bundle.Reader:
  """The newest checkpoint of a `Frozen`'s source."""
  try:
    return directory.OpenPath(frozen.source)
  except errors.NotFoundError as error:
    raise errors.NotFoundError(f'{tree.Join(tree.PathOf(frozen), "source")}: {error}') from None


def AssetsBeside(reader: bundle.Reader) -> pathlib.Path:
  """Where a checkpoint's logdir keeps its vocabularies."""
  return reader.prefix.parent.parent / 'control/assets'
