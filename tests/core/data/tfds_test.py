"""`tensorflow_datasets`, on a data set that is written here, with its cloud look-ups off."""

import pytest

from zoo.core import data


@pytest.fixture(scope='module')
def tfds():
  module = pytest.importorskip('tensorflow_datasets')
  from tensorflow_datasets.core.utils import gcs_utils

  assert hasattr(gcs_utils, '_is_gcs_disabled')
  with pytest.MonkeyPatch.context() as patch:
    patch.setattr(gcs_utils, '_is_gcs_disabled', True)
    yield module


@pytest.mark.slow
def test_a_split_and_its_slices_are_read_by_name(tfds, run_trainer, tmp_path):
  class TinyPairs(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version('1.0.0')

    def _info(self):
      return tfds.core.DatasetInfo(builder=self, features=tfds.features.Translation(['en', 'de']))

    def _split_generators(self, _):
      return {'train': self._generate_examples(20), 'validation': self._generate_examples(3)}

    def _generate_examples(self, count):
      return ((i, {'en': f'cat {i}', 'de': f'Kätzchen {i}'}) for i in range(count))

  TinyPairs(data_dir=tmp_path).download_and_prepare(
    download_config=tfds.download.DownloadConfig(try_download_gcs=False)
  )
  corpus = (
    'input.corpus:Tfds;input.corpus.name:tiny_pairs;'
    "input.corpus.columns:['en','de'];Train.split:train[:50%]"
  )
  report = run_trainer(
    '--model=tests.toy.Toy',
    '--mode=check_data',
    f'--data_dir={tmp_path}',
    f'--model_params_override={corpus}',
  ).out
  assert 'Train: 10 pairs' in report and 'Dev: 3 pairs' in report


def test_a_subwords_file_gives_tfdss_ids(tfds, tmp_path):
  texts = ['the cat_sat, twice', 'größe  x']
  encoder = tfds.deprecated.text.SubwordTextEncoder.build_from_corpus(texts * 9, 270)
  encoder.save_to_file(str(tmp_path / 'v'))
  tokenizer = data.TfdsSubwords.Params().Set(path=str(tmp_path / 'v.subwords')).Instantiate()
  assert tokenizer.Encode(texts) == list(map(encoder.encode, texts))
  assert [
    tokenizer.Decode([*ids, tokenizer.special.eos]) for ids in tokenizer.Encode(texts)
  ] == texts
  assert tokenizer.vocab_size == encoder.vocab_size + 2
