"""Tiny Shakespeare (Karpathy, 2015). The last 10% of its characters are Dev."""

from zoo import model_registry
from zoo.core import data, hyperparams, layers
from zoo.core.config import tree
from zoo.lm import text
from zoo.tasks.lm import corpus

_BASE_URL = 'https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a/data/tinyshakespeare/'
_SHA256 = {'input.txt': '86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed'}


@model_registry.RegisterSingleTaskModel
class CharSmall(text.CharSmall):
  """Shakespeare, character by character, in a few minutes on a CPU."""

  VOCAB_SIZE = 69
  DROPOUT = 0.0
  LIMIT = {'max_epochs': 3}

  def Test(self) -> None:
    return None

  def _Corpus(self, split: str) -> hyperparams.Params:
    download = data.Download.Params().Set(
      name='shakespeare', base_url=_BASE_URL, sha256=dict(_SHA256)
    )
    span = [0.0, 0.9] if split == 'train' else [0.9, 1.0]
    return corpus.PlainText.Params().Set(files='input.txt', span=span, download=download)


@model_registry.RegisterSingleTaskModel
class CharExperts(CharSmall):
  """CharSmall with 8 experts of half the width. A token gets two, so its FLOPs are the same."""

  HIDDEN_DIM = 160
  NUM_EXPERTS = 8

  def _Network(self) -> hyperparams.Params:
    experts = layers.MixtureOfExperts.Params().Set(num_experts=self.NUM_EXPERTS, top_k=2)
    return tree.SetEverywhere(super()._Network(), 'experts_tpl', experts)
