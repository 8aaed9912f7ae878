"""Fine-tuning on your own recordings: `train.jsonl` and the like in `--data_dir`."""

import abc

from zoo import model_registry
from zoo.asr import pretrained
from zoo.core import base_model_params, data, hyperparams
from zoo.core.nn import lora
from zoo.tasks.asr import batching, corpora
from zoo.tasks.asr.wav2vec2 import recipes as wav2vec2
from zoo.tasks.asr.whisper import recipes as whisper


class _FineTuning(base_model_params.SingleTaskModelParams):
  """What the two families share. A RANK trains adapters alone."""

  LEARNING_RATE = 5e-5
  WARMUP_STEPS = 10
  MAX_EPOCHS = 3
  RANK: int | None = None
  # The Transformers' projections, and no convolution.
  ADAPTED = r'/stack/.*/w/var$'

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  @abc.abstractmethod
  def _Batching(self) -> hyperparams.Params:
    """How recordings are grouped."""

  def _Input(self, split: str) -> hyperparams.Params:
    corpus = corpora.Manifest.Params()
    return data.ExampleInput.Params().Set(corpus=corpus, split=split, batching=self._Batching())

  def _Finish(self, p: hyperparams.Params, also_train: str | None = None) -> hyperparams.Params:
    p.train.Set(
      max_steps=None, max_epochs=self.MAX_EPOCHS, summary_interval_steps=10, save_max_to_keep=2
    )
    if not self.RANK:
      return p
    return lora.Apply(
      p, rank=self.RANK, alpha=2.0 * self.RANK, variable_filter=self.ADAPTED, also_train=also_train
    )


@model_registry.RegisterSingleTaskModel
class WhisperTiny(_FineTuning, pretrained.WhisperTiny):
  """Fine-tunes whisper-tiny on recordings of up to 30 seconds and their transcripts."""

  BATCH_SIZE = 4

  def Task(self) -> hyperparams.Params:
    return self._Finish(whisper.FineTune(super().Task(), self.LEARNING_RATE, self.WARMUP_STEPS))

  def _Batching(self) -> hyperparams.Params:
    return data.FixedBatches.Params().Set(batch_size=self.BATCH_SIZE)


@model_registry.RegisterSingleTaskModel
class WhisperTinyLora(WhisperTiny):
  """Trains LoRA adapters for whisper-tiny."""

  LEARNING_RATE = 1e-3
  RANK = 8


@model_registry.RegisterSingleTaskModel
class Wav2Vec2Base(_FineTuning, pretrained.Wav2Vec2Base):
  """Fine-tunes wav2vec2-base-960h, but for the convolutions that read the waveform."""

  BATCH_SECONDS = 20.0

  def Task(self) -> hyperparams.Params:
    p = wav2vec2.FineTune(super().Task(), self.LEARNING_RATE, self.WARMUP_STEPS)
    return self._Finish(p, also_train='/ctc_proj/')

  def _Batching(self) -> hyperparams.Params:
    return batching.SecondsBuckets.Params().Set(batch_size=self.BATCH_SECONDS)


@model_registry.RegisterSingleTaskModel
class Wav2Vec2BaseLora(Wav2Vec2Base):
  """Trains LoRA adapters and the output layer for wav2vec2-base-960h."""

  LEARNING_RATE = 5e-4
  RANK = 8
