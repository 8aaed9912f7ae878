"""The models of "Attention Is All You Need" (Vaswani et al., 2017), on WMT14 English to German.

`--data_dir` holds raw `train`, `newstest2013` and `newstest2014`, each as `.en` and `.de`.
"""

from zoo import model_registry
from zoo.core import data, hyperparams
from zoo.mt import parallel
from zoo.tasks.mt import recipes


@model_registry.RegisterSingleTaskModel
class TransformerBase(parallel.TransformerBase):
  """The paper's base model: post-norm, and 100,000 steps of 25,000 tokens."""

  VOCAB_SIZE = 37_000
  PRE_NORM = False
  INNER_DROPOUT = 0.0
  BATCH_TOKENS = 25_000
  LIMIT = {'max_steps': 100_000}
  SAVE_STEPS = 1500  # The paper's 10 minutes.
  AVERAGED = 5

  def Dev(self) -> hyperparams.Params:
    return self._Input('newstest2013')

  def Test(self) -> hyperparams.Params:
    return self._Input('newstest2014')

  def Task(self) -> hyperparams.Params:
    p = recipes.TrainAsInThePaper(super().Task())
    p.train.Set(micro_batches=8, save_interval_steps=self.SAVE_STEPS, average_last=self.AVERAGED)
    p.eval.weights = 'average'
    p.decode.search.length_penalty = 0.6
    return p

  def _Corpus(self) -> hyperparams.Params:
    return data.AlignedText.Params().Set(files=['{split}.en', '{split}.de'])


@model_registry.RegisterSingleTaskModel
class TransformerBig(TransformerBase, parallel.TransformerBig):
  """The paper's big model: twice as wide, with dropout 0.3, for 300,000 steps."""

  LIMIT = {'max_steps': 300_000}
  SAVE_STEPS = 600
  AVERAGED = 20
