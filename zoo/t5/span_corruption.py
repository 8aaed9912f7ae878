"""Pretraining on your own raw text: `train.txt` and, if you have one, `dev.txt` in `--data_dir`."""

from zoo import model_registry
from zoo.core import base_model_params, data, hyperparams
from zoo.t5 import pretrained
from zoo.tasks.t5 import recipes
from zoo.tasks.t5.importer import Importer
from zoo.tasks.t5.span_corruption import SpanCorruptionCodec


@model_registry.RegisterSingleTaskModel
class T5Tiny(base_model_params.SingleTaskModelParams):
  """Pretrains a T5 1.1 with 2M parameters, and its vocabulary, on a CPU."""

  SHAPE = recipes.Version11(
    model_dim=128, hidden_dim=256, num_heads=4, dim_per_head=32, num_layers=3, vocab_size=4096
  )
  WINDOW = 128
  BATCH_SIZE = 32
  MAX_STEPS = 10_000

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Task(self) -> hyperparams.Params:
    p = recipes.T5(self.SHAPE, dropout=0.0)
    p.codec = SpanCorruptionCodec.Params().Set(tokenizer=p.codec.tokenizer, window=self.WINDOW)
    p.decode.max_new_tokens = self.WINDOW // 4
    p.eval.decoder_samples_per_summary = self.BATCH_SIZE
    p.train.max_steps = self.MAX_STEPS
    return recipes.Pretrain(p)

  def _Input(self, split: str) -> hyperparams.Params:
    return data.ExampleInput.Params().Set(
      corpus=data.AlignedText.Params().Set(files=['{split}.txt']),
      split=split,
      batching=data.FixedBatches.Params().Set(batch_size=self.BATCH_SIZE),
    )


@model_registry.RegisterSingleTaskModel
class T5Small(T5Tiny):
  """Pretrains T5 1.1 small from scratch, with the paper's lengths, batch size and steps."""

  SHAPE = pretrained.FlanT5Small.SHAPE
  WINDOW = 568
  BATCH_SIZE = 128
  MAX_STEPS = 2**19


@model_registry.RegisterSingleTaskModel
class T5SmallContinued(T5Tiny):
  """Goes on pretraining the released T5-small, or another source, on your text."""

  SOURCE = pretrained.T5Small.SOURCE
  SHAPE = pretrained.T5Small.SHAPE
  BATCH_SIZE = 8

  def Task(self) -> hyperparams.Params:
    p = super().Task().Set(pretrained=Importer.Params().Set(source=self.SOURCE))
    return recipes.FineTune(p, learning_rate=1e-3)
