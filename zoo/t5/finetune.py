"""Fine-tuning on your own pairs: `train.src`, `train.tgt`, `dev.*` and `test.*` in `--data_dir`."""

from zoo import model_registry
from zoo.core import data, hyperparams
from zoo.t5 import pretrained
from zoo.tasks.t5 import recipes


@model_registry.RegisterSingleTaskModel
class T5Small(pretrained.T5Small):
  """Fine-tunes every weight of T5-small on pairs of texts, with Adafactor."""

  PREFIX = ''
  BATCH_TOKENS = 1024
  MAX_LENGTH = 512
  LEARNING_RATE = 1e-3
  MAX_EPOCHS = 3

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.codec.prefix = self.PREFIX
    p.train.Set(
      max_steps=None, max_epochs=self.MAX_EPOCHS, summary_interval_steps=20, save_max_to_keep=2
    )
    return self._Optimize(p)

  def _Optimize(self, p: hyperparams.Params) -> hyperparams.Params:
    return recipes.FineTune(p, self.LEARNING_RATE)

  def _Corpus(self) -> hyperparams.Params:
    return data.AlignedText.Params()

  def _Input(self, split: str) -> hyperparams.Params:
    p = data.ExampleInput.Params().Set(corpus=self._Corpus(), split=split)
    p.batching.Set(batch_size=self.BATCH_TOKENS, max_length=self.MAX_LENGTH)
    return p


@model_registry.RegisterSingleTaskModel
class T5SmallLora(T5Small):
  """Trains LoRA adapters for T5-small on pairs of texts."""

  RANK = 8

  def _Optimize(self, p: hyperparams.Params) -> hyperparams.Params:
    return recipes.FineTuneAdapters(p, self.LEARNING_RATE, self.RANK)


@model_registry.RegisterSingleTaskModel
class T5Base(pretrained.T5Base, T5Small):
  """Fine-tunes every weight of T5-base."""


@model_registry.RegisterSingleTaskModel
class T5BaseLora(pretrained.T5Base, T5SmallLora):
  """Trains LoRA adapters for T5-base."""


@model_registry.RegisterSingleTaskModel
class FlanT5Small(pretrained.FlanT5Small, T5Small):
  """Fine-tunes every weight of FLAN-T5-small."""


@model_registry.RegisterSingleTaskModel
class FlanT5SmallLora(pretrained.FlanT5Small, T5SmallLora):
  """Trains LoRA adapters for FLAN-T5-small."""


@model_registry.RegisterSingleTaskModel
class FlanT5Base(pretrained.FlanT5Base, T5Small):
  """Fine-tunes every weight of FLAN-T5-base."""


@model_registry.RegisterSingleTaskModel
class FlanT5BaseLora(pretrained.FlanT5Base, T5SmallLora):
  """Trains LoRA adapters for FLAN-T5-base."""
