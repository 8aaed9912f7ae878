"""Trains on 20 Fashion-MNIST pictures a class, from scratch and from pretrained weights.

  python benchmarks/few_pictures.py FASHION_MNIST_DIR WORK_DIR [KEY ...] [--overrides=...]

Train has the first 20 training pictures of each class, of which one is held out for Dev. Each model
is scored once, on the first 100 test pictures of each class. An interrupted run resumes.
"""

import argparse
import collections
import pathlib
import time

from PIL import Image

import zoo
from zoo.core.runners import journal
from zoo.core.runners.logdir import Logdir
from zoo.core.system import process
from zoo.tasks.image import idx

MODELS = ['image.folders.LeNet5', 'image.finetune.Classifier']


def WriteFolders(source: pathlib.Path, split: str, folder: pathlib.Path, count: int) -> None:
  images, labels = (
    idx.Read(source / f'{split}-{part}-ubyte.gz') for part in ('images-idx3', 'labels-idx1')
  )
  seen = collections.Counter[str]()
  for pixels, label in zip(images, map(str, labels), strict=True):
    seen[label] += 1
    if seen[label] <= count:
      (folder / label).mkdir(parents=True, exist_ok=True)
      Image.fromarray(pixels).save(folder / label / f'{seen[label]}.png')


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('fashion_mnist', type=pathlib.Path)
  parser.add_argument('work', type=pathlib.Path)
  parser.add_argument('keys', nargs='*', default=MODELS)
  parser.add_argument('--overrides')
  args = parser.parse_args()
  process.UseOneThreadAnOp()
  data, test = args.work / 'data', args.work / 'test'
  WriteFolders(args.fashion_mnist, 'train', data / 'train', 20)
  WriteFolders(args.fashion_mnist, 't10k', test, 100)
  for key in args.keys:
    run = zoo.Train(key, args.work / key, data_dir=data, overrides=args.overrides)
    minutes = journal.MetricsFile(Logdir(str(run.logdir)).metrics).Rows()[-1]['seconds'] / 60
    print(f'{key}: {run.step} steps in {minutes:.1f} minutes', flush=True)
    paths, predictor = sorted(test.glob('*/*.png')), zoo.Predictor(run.logdir)
    start, answers = time.monotonic(), predictor(paths)
    rate = len(paths) / (time.monotonic() - start)
    right = sum(path.parent.name == answer for path, answer in zip(paths, answers, strict=True))
    print(f'{key}: {right / len(paths):.1%} right, at {rate:.1f} pictures a second', flush=True)


if __name__ == '__main__':
  Main()
