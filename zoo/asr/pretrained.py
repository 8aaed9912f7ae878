"""Released recognizers, to predict with as they are. `task.pretrained.source` takes any other."""

from zoo import model_registry
from zoo.core import base_model_params, hyperparams
from zoo.tasks.asr.wav2vec2 import importer as wav2vec2_importer
from zoo.tasks.asr.wav2vec2 import recipes as wav2vec2
from zoo.tasks.asr.whisper import importer as whisper_importer
from zoo.tasks.asr.whisper import recipes as whisper


@model_registry.RegisterSingleTaskModel
class WhisperTiny(base_model_params.SingleTaskModelParams):
  """The smallest Whisper, which transcribes 99 languages and translates them into English."""

  SOURCE = 'openai/whisper-tiny'
  SHAPE = whisper.Sized(model_dim=384, num_layers=4)

  def Task(self) -> hyperparams.Params:
    importer = whisper_importer.Importer.Params().Set(source=self.SOURCE)
    return whisper.Whisper(self.SHAPE).Set(pretrained=importer)


@model_registry.RegisterSingleTaskModel
class WhisperBase(WhisperTiny):
  """Whisper with 6+6 layers of width 512."""

  SOURCE = 'openai/whisper-base'
  SHAPE = whisper.Sized(model_dim=512, num_layers=6)


@model_registry.RegisterSingleTaskModel
class WhisperSmall(WhisperTiny):
  """Whisper with 12+12 layers of width 768."""

  SOURCE = 'openai/whisper-small'
  SHAPE = whisper.Sized(model_dim=768, num_layers=12)


@model_registry.RegisterSingleTaskModel
class Wav2Vec2Base(base_model_params.SingleTaskModelParams):
  """wav2vec 2.0, trained on 960 hours of English audiobooks. It writes capitals."""

  SOURCE = 'facebook/wav2vec2-base-960h'
  SHAPE = wav2vec2.Shape()

  def Task(self) -> hyperparams.Params:
    importer = wav2vec2_importer.Importer.Params().Set(source=self.SOURCE)
    return wav2vec2.Wav2Vec2(self.SHAPE).Set(pretrained=importer)
