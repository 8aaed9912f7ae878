"""English to German on Multi30k (Elliott et al., 2016), which is for non-commercial use."""

from zoo import model_registry
from zoo.core import data, hyperparams
from zoo.mt import parallel

_BASE_URL = 'https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d/data/task1/raw/'
_SHA256 = {
  'train.en.gz': 'd79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f',
  'train.de.gz': '726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6',
  'val.en.gz': '14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28',
  'val.de.gz': 'f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a',
  'test_2016_flickr.en.gz': '611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9',
  'test_2016_flickr.de.gz': '9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8',
}


class _Multi30k(parallel.TransformerTiny):
  LIMIT = {'max_tokens': 6_995_000}  # The last batch still ends within 7M.

  def Dev(self) -> hyperparams.Params:
    return self._Input('val')

  def Test(self) -> hyperparams.Params:
    return self._Input('test_2016_flickr')

  def _Corpus(self) -> hyperparams.Params:
    download = data.Download.Params().Set(name='multi30k', base_url=_BASE_URL, sha256=dict(_SHA256))
    return data.AlignedText.Params().Set(files=['{split}.en', '{split}.de'], download=download)


@model_registry.RegisterSingleTaskModel
class TransformerTiny(_Multi30k):
  """Multi30k English to German from raw text."""

  HIDDEN_DIM = 256
  MATRIX_DECAY = 0.2

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    # Many epochs of a small corpus call for more weight decay than usual.
    p.train.optimizer.Set(matrix_weight_decay=self.MATRIX_DECAY, weight_decay=0.1)
    p.train.lr_schedule.decay_fraction = 0.8
    p.train.eval_interval_steps = 2000
    return p


@model_registry.RegisterSingleTaskModel
class TransformerTinyBpe(TransformerTiny):
  """The same pairs lower-cased, tokenized and split at `@@`, as Wu et al. (2021) publish them."""

  VOCAB_SIZE = 9716
  MATRIX_DECAY = 0.15
  DROPOUT = 0.25
  LIMIT = {'max_tokens': 16_000_000}

  def Dev(self) -> hyperparams.Params:
    return self._Input('valid')

  def Test(self) -> hyperparams.Params:
    return self._Input('test.2016')

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.codec.tokenizer = data.VocabularyFile.Params().Set(vocab_size=self.VOCAB_SIZE)
    p.decode.bleu_tokenizer = 'none'
    return p

  def _Corpus(self) -> hyperparams.Params:
    return super()._Corpus().Set(download=None)


@model_registry.RegisterSingleTaskModel
class TransformerSmall(_Multi30k, parallel.TransformerSmall):
  """Multi30k English to German with 8M parameters: the reference work of the speed benchmark."""

  LEARNING_RATE = 5e-4

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.codec.tokenizer.model_type = 'unigram'
    return p
