"""Fine-tuning on your own pairs: `train.src`, `train.tgt`, `dev.*` and `test.*` in `--data_dir`."""

from zoo import model_registry
from zoo.bart import pretrained
from zoo.core import data, hyperparams
from zoo.core.nn import lora
from zoo.tasks.bart import recipes


class _FineTuning(pretrained.BartLargeCnn):
  """What the summarizers and the translators share. A RANK trains adapters alone."""

  BATCH_TOKENS = 1024
  LEARNING_RATE = 3e-5
  WARMUP_STEPS = 100
  MAX_EPOCHS = 3
  RANK: int | None = None

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def Task(self) -> hyperparams.Params:
    p = recipes.FineTune(super().Task(), self.LEARNING_RATE, self.WARMUP_STEPS)
    p.train.Set(
      max_steps=None, max_epochs=self.MAX_EPOCHS, summary_interval_steps=20, save_max_to_keep=2
    )
    p.decode.bleu_tokenizer = 'auto'
    return lora.Apply(p, rank=self.RANK, alpha=2.0 * self.RANK) if self.RANK else p

  def _Input(self, split: str) -> hyperparams.Params:
    p = data.ExampleInput.Params().Set(corpus=data.AlignedText.Params(), split=split)
    p.batching.Set(batch_size=self.BATCH_TOKENS, max_length=self.SHAPE.max_positions)
    return p


@model_registry.RegisterSingleTaskModel
class BartLargeCnn(_FineTuning):
  """Fine-tunes every weight of bart-large-cnn on texts and their summaries."""

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.codec.cut_sources = True
    p.decode.rouge = True
    return p


@model_registry.RegisterSingleTaskModel
class BartLargeCnnLora(BartLargeCnn):
  """Trains LoRA adapters for bart-large-cnn."""

  LEARNING_RATE = 3e-4
  RANK = 8


@model_registry.RegisterSingleTaskModel
class OpusMt(_FineTuning):
  """Fine-tunes every weight of an OPUS-MT translator. The size is that of a typical one."""

  SOURCE = ''
  SHAPE = recipes.Shape(
    model_type='marian',
    model_dim=512,
    encoder=recipes.Stack(6, 2048, 8),
    decoder=recipes.Stack(6, 2048, 8),
    vocab_size=58101,
    max_positions=512,
    activation='SWISH',
    scale_embeddings=True,
  )


@model_registry.RegisterSingleTaskModel
class OpusMtLora(OpusMt):
  """Trains LoRA adapters for an OPUS-MT translator."""

  LEARNING_RATE = 3e-4
  RANK = 8
