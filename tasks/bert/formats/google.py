"""Google's original release."""

import attrs

from zoo.core import hyperparams
from zoo.core.checkpoints import bundle
from zoo.core.importing.engine import Layout
from zoo.tasks.bert import tensor_names, tokenizer
from zoo.tasks.bert.formats import base
from zoo.tasks.bert.masked_lm import MaskedLm
from zoo.tasks.bert.recipes import Shape
from zoo.tasks.bert.task import BertTask

_CHECKPOINT = 'bert_model.ckpt'


class Google(base.Format):
  """The TensorFlow 1 release: `bert_config.json`, `vocab.txt` and `bert_model.ckpt.*`."""

  task_class = MaskedLm
  has_pair_head = True

  def ReadShape(self) -> Shape:
    config = base.ReadConfig(self.source, 'bert_config.json')
    shape = base.ShapeFrom(config, base.SIZE_KEYS, 'hidden_act')
    # What Google's code calls gelu is the approximation by tanh.
    return (
      attrs.evolve(shape, activation='GELU_APPROXIMATE') if shape.activation == 'GELU' else shape
    )

  def TokenizerParams(self) -> hyperparams.Params:
    path = self.source.Require('vocab.txt')
    return tokenizer.WordPiece.Params().Set(
      path=str(path.absolute()), lowercase=base.IsUncased(path)
    )

  def ConfigureHead(self, p: hyperparams.Params) -> None:
    """The pretraining heads have no settings."""

  def AllRules(self, task: BertTask) -> Layout:
    reader = bundle.Reader(self.source.Require(f'{_CHECKPOINT}.index').with_suffix(''))
    return Layout(reader, tensor_names.Rules(task, tensor_names.GOOGLE), tensor_names.IGNORED)
