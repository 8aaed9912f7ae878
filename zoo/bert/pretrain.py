"""Masked-LM pretraining from scratch, on the text files in `--data_dir`."""

from zoo import model_registry
from zoo.core import base_model_params, hyperparams, optimizer
from zoo.tasks.bert import corpora, masked_lm, recipes


@model_registry.RegisterSingleTaskModel
class BertTiny(base_model_params.SingleTaskModelParams):
  """A BERT of 2 layers of width 128, with its own vocabulary, for minutes on a CPU."""

  SHAPE = recipes.Shape(
    vocab_size=4000, num_layers=2, model_dim=128, hidden_dim=512, num_heads=2, max_positions=128
  )
  DROPOUT = 0.0
  BATCH_TOKENS = 2048
  LEARNING_RATE = 3e-3
  WARMUP_STEPS = 100
  EPOCHS = 8

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Task(self) -> hyperparams.Params:
    p = recipes.Bert(masked_lm.MaskedLm, self.SHAPE, self.DROPOUT)
    recipes.TrainWith(p, self.LEARNING_RATE, self.WARMUP_STEPS, self.EPOCHS, self._Optimizer())
    p.train.Set(summary_interval_steps=100, eval_interval_steps=500)
    return p

  def _Optimizer(self) -> hyperparams.Params:
    return optimizer.Muon.ParamsB().Set(weight_decay=0.01)

  def _Input(self, split: str) -> hyperparams.Params:
    p = recipes.Input(corpora.Paragraphs.Params(), split, self.BATCH_TOKENS)
    p.batching.constant_rows = False
    return p


@model_registry.RegisterSingleTaskModel
class BertBase(BertTiny):
  """A BERT of 12 layers of width 768, with its own vocabulary, for a large corpus."""

  SHAPE = recipes.Shape()
  DROPOUT = 0.1
  BATCH_TOKENS = 8192
  LEARNING_RATE = 1e-4
  WARMUP_STEPS = 10_000

  def _Optimizer(self) -> hyperparams.Params:
    return optimizer.Adam.Params().Set(weight_decay=0.01)
