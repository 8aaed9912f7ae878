"""Pretrained language models, to run as they are or to fine-tune on the files in `--data_dir`."""

from zoo import model_registry
from zoo.core import data, hyperparams
from zoo.core.nn import lora
from zoo.lm import text
from zoo.tasks.lm import importer, preference, recipes


class _Pretrained(text.LlamaTiny):
  SOURCE = ''
  ROW_LENGTH = 512
  BATCH_TOKENS = 1024
  LEARNING_RATE = 5e-5
  WARMUP_STEPS = 20
  LIMIT = {'max_epochs': 2}

  def Task(self) -> hyperparams.Params:
    p = super().Task().Set(pretrained=importer.Importer.Params().Set(source=self.SOURCE))
    p.train.Set(summary_interval_steps=10, save_max_to_keep=2)
    return p

  def _Learning(self, p: hyperparams.Params) -> hyperparams.Params:
    return recipes.FineTune(p, self.LEARNING_RATE, self.WARMUP_STEPS)


@model_registry.RegisterSingleTaskModel
class Gpt2(_Pretrained, text.Gpt2Small):
  """OpenAI's GPT-2 with 124M parameters. It fine-tunes on `train.txt`."""

  SOURCE = 'openai-community/gpt2'
  DROPOUT = 0.1

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.codec.max_positions = 1024
    return p


@model_registry.RegisterSingleTaskModel
class SmolLm2(_Pretrained, text.LlamaSmall):
  """SmolLM2 135M Instruct, a chat model. It fine-tunes on the pairs or chats in `train.jsonl`."""

  SOURCE = 'HuggingFaceTB/SmolLM2-135M-Instruct'
  VOCAB_SIZE = 49152

  def _Corpus(self, split: str) -> hyperparams.Params:
    return self._PAIRS.Copy()


@model_registry.RegisterSingleTaskModel
class SmolLm2Lora(SmolLm2):
  """SmolLm2, fine-tuned through LoRA adapters."""

  LEARNING_RATE = 5e-4

  def Task(self) -> hyperparams.Params:
    return lora.Apply(super().Task())


@model_registry.RegisterSingleTaskModel
class SmolLm2Dpo(SmolLm2Lora):
  """SmolLm2, tuned by DPO and LoRA on `train.jsonl`: `prompt`, `chosen` and `rejected`."""

  LEARNING_RATE = 2e-4

  def Train(self) -> hyperparams.Params:
    p = self._Input(data.ExampleInput.Params(), 'train')
    p.batching.max_length = 2 * self.ROW_LENGTH  # A row holds the prompt with each answer.
    return p

  def Task(self) -> hyperparams.Params:
    return recipes.Dpo(super().Task())

  def _Corpus(self, split: str) -> hyperparams.Params:
    return preference.Preferences.Params()
