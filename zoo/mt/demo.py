"""A model to try first. Its data is generated."""

from zoo import model_registry
from zoo.core import hyperparams
from zoo.mt import parallel
from zoo.tasks.mt import dates


@model_registry.RegisterSingleTaskModel
class Dates(parallel.TransformerTiny):
  """Dates as people write them to ISO form, in about a minute and with no download."""

  VOCAB_SIZE = 128
  NUM_LAYERS = 1
  MODEL_DIM = 64
  HIDDEN_DIM = 128
  DROPOUT = 0.05
  BATCH_TOKENS = 768
  WARMUP_STEPS = 50
  LIMIT = {'max_steps': 600}

  def Dev(self) -> hyperparams.Params:
    return self._Small('dev')

  def Test(self) -> hyperparams.Params:
    return self._Small('test')

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.codec.tokenizer.split_digits = True
    p.train.eval_interval_steps = 200
    return p

  def _Corpus(self) -> hyperparams.Params:
    return dates.Dates.Params()

  def _Small(self, split: str) -> hyperparams.Params:
    p = self._Input(split)
    p.corpus.size = 500
    return p
