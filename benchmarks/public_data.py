"""The data sets of the catalog's and the methods' figures, and how each is cut from public files.

The folder of public files holds whichever of these a figure needs:

  an4/            github.com/cmusphinx/an4
  banking77/      train.csv and test.csv, from github.com/PolyAI-LDN/task-specific-datasets
  chatbot/        ChatbotData.csv, from github.com/songys/Chatbot_data
  fashion-mnist/  The four gzipped IDX files
  librivox/       That folder of PocketSphinx's test data
  multi30k/       data/task1/raw of github.com/multi30k/dataset
  multi30k_bpe/   The gzipped text of github.com/LividWo/Revisit-MMT
  post_editing/   {train,dev}.{src,mt,pe}, from en-de of github.com/sheffieldnlp/mlqe-pe
  shakespeare/    input.txt, from github.com/karpathy/char-rnn
  sst2/           GLUE's train.tsv and dev.tsv
  xquad/          xquad.en.json, from github.com/google-deepmind/xquad
"""

import collections
import csv
import functools
import gzip
import pathlib
import random
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from PIL import Image

from zoo.tasks.image import idx

Path = pathlib.Path
_PAIRS, _UNPAIRED, _LABELED = 5000, 12_000, 2000
_MULTI30K_SPLITS = {'train': 'train', 'dev': 'val', 'test': 'test_2016_flickr'}


class DataSet(NamedTuple):
  """A data folder that can be made from the public files.

  Attributes:
    title: Its name in the catalog.
    about: What it holds, and what is scored.
    baseline: The score of an answer that needs no model.
    write: Makes it, given the folder of public files and its own, which does not exist yet.
  """

  title: str
  about: str
  baseline: str
  write: Callable[[Path, Path], None]


def Prepare(name: str, public: Path, work: Path) -> Path:
  """Returns a data set's folder under `work`, which it makes the first time."""
  folder, partial = work / 'data' / name, work / 'data' / f'{name}.partial'
  if not folder.exists():
    folder.parent.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(partial, ignore_errors=True)
    DATA_SETS[name].write(public, partial)
    partial.rename(folder)
  return folder


def _WritePictures(source: Path, split: str, folder: Path, count: int) -> None:
  """Writes the first `count` pictures of each class of IDX files into a folder for each class."""
  images, labels = (
    idx.Read(source / f'{split}-{part}-ubyte.gz') for part in ('images-idx3', 'labels-idx1')
  )
  seen = collections.Counter[str]()
  for pixels, label in zip(images, map(str, labels), strict=True):
    seen[label] += 1
    if seen[label] <= count:
      (folder / label).mkdir(parents=True, exist_ok=True)
      Image.fromarray(pixels).save(folder / label / f'{seen[label]}.png')


def _WriteLines(path: Path, lines: Iterable[str]) -> None:
  path.parent.mkdir(exist_ok=True)
  path.write_text(''.join(f'{line}\n' for line in lines))


def _WriteTable(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
  path.parent.mkdir(exist_ok=True)
  with path.open('w', newline='') as stream:
    csv.writer(stream).writerows([header, *rows])


def _AsItIs(name: str) -> Callable[[Path, Path], None]:
  return lambda public, folder: folder.symlink_to((public / name).resolve(strict=True))


def _Nothing(public: Path, folder: Path) -> None:
  folder.mkdir()


def _Multi30k(public: Path, split: str, language: str) -> list[str]:
  packed = (public / f'multi30k/{_MULTI30K_SPLITS[split]}.{language}.gz').read_bytes()
  return gzip.decompress(packed).decode().removesuffix('\n').split('\n')


def _ThreeLanguages(public: Path, folder: Path) -> None:
  for split in _MULTI30K_SPLITS:
    for language in ('en', 'de', 'fr'):
      _WriteLines(folder / f'{split}.{language}', _Multi30k(public, split, language))


def _LowResource(public: Path, folder: Path) -> None:
  for split in _MULTI30K_SPLITS:
    for language, side in (('en', 'src'), ('de', 'tgt')):
      _WriteLines(folder / f'{split}.{side}', _Multi30k(public, split, language)[:_PAIRS])
  # No unpaired line has its translation among the others.
  _WriteLines(folder / 'mono.src', _Multi30k(public, 'train', 'en')[_PAIRS:][:_UNPAIRED])
  _WriteLines(folder / 'mono.tgt', _Multi30k(public, 'train', 'de')[_PAIRS + _UNPAIRED :])


def _Prompted(public: Path, folder: Path) -> None:
  sources = _Multi30k(public, 'test', 'en')
  _WriteLines(folder / 'test.src', (f'translate English to German: {x}' for x in sources))
  _WriteLines(folder / 'test.tgt', _Multi30k(public, 'test', 'de'))


def _Captions(public: Path, folder: Path) -> None:
  _WriteLines(folder / 'test.txt', (f'{x}\n' for x in _Multi30k(public, 'test', 'en')))


def _Shakespeare(public: Path, folder: Path) -> None:
  text = (public / 'shakespeare/input.txt').read_text()
  cut = int(0.9 * len(text))
  folder.mkdir()
  (folder / 'input.txt').write_text(text)
  (folder / 'train.txt').write_text(text[:cut])
  (folder / 'dev.txt').write_text(text[cut:])


def _FewLabels(public: Path, folder: Path) -> None:
  header, *rows = (public / 'sst2/train.tsv').read_text().splitlines()
  random.Random(0).shuffle(rows)
  _WriteLines(folder / 'train.tsv', [header, *rows[:_LABELED]])
  _WriteLines(folder / 'unlabeled.txt', [row.split('\t')[0] for row in rows[_LABELED:]])
  shutil.copyfile(public / 'sst2/dev.tsv', folder / 'dev.tsv')


def _Intents(public: Path, split: str) -> dict[str, list[str]]:
  """Banking77's questions, by intent."""
  questions = collections.defaultdict(list)
  with (public / f'banking77/{split}.csv').open(newline='') as stream:
    for row in csv.DictReader(stream):
      questions[row['category']].append(row['text'])
  return questions


def _Banking(per_class: int | None, public: Path, folder: Path) -> None:
  for split, count in (('train', per_class), ('test', None)):
    rng, rows = random.Random(0), []
    for intent, texts in _Intents(public, split).items():
      rows += [(text, intent) for text in rng.sample(texts, count or len(texts))]
    _WriteTable(folder / f'{split}.csv', ('sentence', 'label'), rows)


def _BankingPairs(public: Path, folder: Path) -> None:
  for split in ('train', 'test'):
    rng, rows = random.Random(0), []
    groups = list(_Intents(public, split).values())
    for _ in range(500):
      own, other = rng.sample(groups, 2)
      rows += [(*rng.sample(own, 2), 1), (rng.choice(own), rng.choice(other), 0)]
    _WriteTable(folder / f'{split}.csv', ('sentence1', 'sentence2', 'score'), rows)


def _BankingSearch(public: Path, folder: Path) -> None:
  for split, count in (('train', 10), ('test', None)):
    rows = [
      (text, intent.replace('_', ' '))
      for intent, texts in _Intents(public, split).items()
      for text in texts[:count]
    ]
    _WriteTable(folder / f'{split}.csv', ('query', 'passage'), rows)


def _FashionFolders(per_class: int, public: Path, folder: Path) -> None:
  _WritePictures(public / 'fashion-mnist', 'train', folder / 'train', per_class)
  _WritePictures(public / 'fashion-mnist', 't10k', folder / 'test', 100)


def _An4(public: Path, folder: Path) -> None:
  """Links to the corpus, and adds a manifest of its test set."""
  source = (public / 'an4').resolve(strict=True)
  names = (source / 'etc/an4_test.fileids').read_text().split()
  texts = re.findall(r'(.*) \(', (source / 'etc/an4_test.transcription').read_text())
  paths = [next(source.glob(f'wav/{name}.*')) for name in names]
  _WriteTable(folder / 'test.csv', ('audio_filepath', 'text'), zip(paths, texts, strict=True))
  for name in ('etc', 'wav'):
    (folder / name).symlink_to(source / name)


def _LibriVox(public: Path, folder: Path) -> None:
  source = (public / 'librivox').resolve(strict=True)
  found = re.findall(r'<s> (.*) </s> \((.*)\)', (source / 'transcription').read_text())
  rows = [(source / f'{name}.wav', text) for text, name in found]
  _WriteTable(folder / 'test.csv', ('audio_filepath', 'text'), rows)


_COPY = 'Copying the source: 0.5 BLEU'
_ONE_INTENT = 'One intent for all: 1.3%'
_ONE_CLASS = 'One class for all: 10%'
_SILENCE = 'Empty transcripts: 100%'
DATA_SETS = {
  'an4': DataSet(
    'AN4',
    'Spoken letters and numbers (Carnegie Mellon University, 1991). 130 recordings are scored.',
    _SILENCE,
    _An4,
  ),
  'banking': DataSet(
    'Banking77',
    "10,003 bank customers' questions with 77 intents (Casanueva et al., 2020). 3,080 are scored.",
    _ONE_INTENT,
    functools.partial(_Banking, None),
  ),
  'banking_10': DataSet(
    'Banking77, 10-shot',
    '10 random questions for each intent, and the same test set.',
    _ONE_INTENT,
    functools.partial(_Banking, 10),
  ),
  'banking_pairs': DataSet(
    'Banking77 pairs',
    '1,000 random pairs of questions from each split, of which half share their intent.',
    'Random scores: 0. With two grades, no correlation exceeds 0.87',
    _BankingPairs,
  ),
  'banking_search': DataSet(
    'Banking77 search',
    "A question must find its intent's name among all 77. Train has 10 questions for each.",
    _ONE_INTENT,
    _BankingSearch,
  ),
  'captions': DataSet(
    'English captions',
    "The 1,000 English captions of Multi30k's test set, with 15% of the tokens to predict.",
    'The commonest word everywhere: 13%',
    _Captions,
  ),
  'chatbot': DataSet(
    'Korean chat',
    '11,823 questions and answers (Youngsook Song), of which some are held out and scored.',
    'Repeating the question: 0.2 BLEU',
    _AsItIs('chatbot'),
  ),
  'dates': DataSet('dates', 'Generated by the model itself.', 'Not applicable', _Nothing),
  'fashion': DataSet(
    'Fashion-MNIST',
    '60,000 pictures of clothing (Xiao et al., 2017). 10,000 are scored.',
    _ONE_CLASS,
    _AsItIs('fashion-mnist'),
  ),
  'fashion_20': DataSet(
    'Fashion-MNIST, 20-shot',
    'The first 20 pictures of each class, as PNG files. 1,000 test pictures are scored.',
    _ONE_CLASS,
    functools.partial(_FashionFolders, 20),
  ),
  'fashion_200': DataSet(
    'Fashion-MNIST, 200-shot',
    'The same with 200 pictures of each class.',
    _ONE_CLASS,
    functools.partial(_FashionFolders, 200),
  ),
  'librivox': DataSet(
    'LibriVox',
    "Five read sentences from PocketSphinx's tests. They have 71 words, so one error is 1.4%.",
    _SILENCE,
    _LibriVox,
  ),
  'multi30k': DataSet(
    'Multi30k',
    '29,000 captions, English to German (Elliott et al., 2016). The 2016 test set is scored in '
    'cased sacreBLEU.',
    _COPY,
    _AsItIs('multi30k'),
  ),
  'multi30k_5000': DataSet('Multi30k, 5,000 pairs', 'Its first 5,000 pairs.', _COPY, _LowResource),
  'multi30k_bpe': DataSet(
    'tokenized Multi30k',
    'Lower-cased and tokenized by Wu et al. (2021), which puts BLEU on another scale.',
    'Copying the source: 0.6 BLEU',
    _AsItIs('multi30k_bpe'),
  ),
  'multi30k_prompted': DataSet(
    'prompted Multi30k',
    'Its test set after "translate English to German:", decoded greedily.',
    _COPY,
    _Prompted,
  ),
  'multi30k_three': DataSet(
    'Multi30k in three languages', 'English, German and French.', _COPY, _ThreeLanguages
  ),
  'post_editing': DataSet(
    'MLQE-PE',
    '7,000 machine translations with their post-edits (Fomicheva et al., 2020). 1,000 are scored.',
    'Copying the machine translation: 69.1 BLEU',
    _AsItIs('post_editing'),
  ),
  'shakespeare': DataSet(
    'Shakespeare',
    '1.1M characters (Karpathy, 2015), of which the last 10% are scored. Perplexity is per token, '
    'so it compares only models with the same tokenizer.',
    'Character frequencies: a perplexity of 28. The commonest word everywhere: 8%',
    _Shakespeare,
  ),
  'sst2': DataSet(
    'SST-2',
    'The sentiment of film reviews (Socher et al., 2013). The 872 of the dev set are scored.',
    'Always positive: 50.9%',
    _AsItIs('sst2'),
  ),
  'sst2_2000': DataSet(
    'SST-2, 2,000 labels', '2,000 random rows of it.', 'Always positive: 50.9%', _FewLabels
  ),
  'xquad': DataSet(
    'XQuAD',
    "1,190 English questions from SQuAD 1.1's dev set (Artetxe et al., 2019).",
    'Empty answers: 0',
    _AsItIs('xquad'),
  ),
}
