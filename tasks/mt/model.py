"""The translation task."""

from typing import Self

import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import checks
from zoo.core.nested_map import NestedMap
from zoo.core.seq2seq.task import Seq2SeqTask

_SIDES = ('source', 'target')


class TranslationTask(Seq2SeqTask):
  """An encoder-decoder whose embeddings may start from pretrained vectors."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.name = 'mt'
    for side in _SIDES:
      p.Define(
        f'{side}_vectors',
        None,
        f"WordVectors for the {side}'s embeddings.",
        validator=checks.TEMPLATE,
      )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    super().__init__(params)
    p = self.params
    given = {side: p.Get(f'{side}_vectors') for side in _SIDES}
    self._vectors = {side: each.Instantiate() for side, each in given.items() if each is not None}

  def SetInitialWeights(self, data_dir: str) -> None:
    for side, vectors in self._vectors.items():
      table, is_transposed = self._Table(side)
      pieces = getattr(self.codec, f'{side}_tokenizer').pieces
      filled = vectors.Fill(table.numpy().T if is_transposed else table.numpy(), pieces, data_dir)
      table.assign(filled.T if is_transposed else filled)

  def TrainableVariables(self) -> NestedMap:
    frozen = {
      self._Table(side)[0].name for side, each in self._vectors.items() if not each.params.trainable
    }
    return super().TrainableVariables().Filter(lambda var: var.name not in frozen)

  def _Table(self, side: str) -> tuple[tf.Variable, bool]:
    """The variable that embeds a side, and whether it is [D, V]."""
    owner = self.model.children[self.model.EmbeddingOwner(side)]
    if 'wm' in owner.vars:
      return owner.vars.wm, False
    if owner.softmax.params.num_shards > 1:
      raise errors.NotSupportedError('Pretrained vectors need a softmax with one shard.')
    return owner.softmax.vars.weight_0, not owner.softmax.params.use_num_classes_major_weight
