"""Trains the default classifiers from all-MiniLM-L6-v2, for the table of docs/classifying.md.

python benchmarks/few_examples.py DATA [banking10] [banking] [nlupp] [uneven]

DATA holds `banking77/` and `nlupp/`. Each test set is scored once, after training.
"""

import csv
import pathlib
import random
import subprocess
import sys
import tempfile
import time

import zoo
from zoo.core.system import spreadsheet

_SOURCE = 'sentence-transformers/all-MiniLM-L6-v2'
# The model, Train, Test, the columns and the metric.
_WORK = {
  'banking10': (
    'Classifier',
    'banking77/train_10.csv',
    'banking77/test.csv',
    'text,category',
    'accuracy',
  ),
  'banking': (
    'Classifier',
    'banking77/train.csv',
    'banking77/test.csv',
    'text,category',
    'accuracy',
  ),
  'nlupp': ('MultiLabelClassifier', 'nlupp/train.jsonl', 'nlupp/test.jsonl', 'text,intents', 'f1'),
}
# For each class: its rows in Train, its sentences in a row, and what they are about.
_TICKETS = {
  'billing': (300, 1, ['invoice', 'payment', 'receipt', 'subscription', 'refund']),
  'shipping': (120, 2, ['parcel', 'delivery', 'courier', 'package', 'shipment']),
  'account': (40, 3, ['password', 'login', 'username', 'profile', 'access code']),
  'legal': (8, 4, ['contract', 'licence', 'privacy request', 'agreement', 'liability claim']),
}
_SENTENCES = [
  'There is a problem with my {}.',
  'Who can tell me about the {}?',
  'I wrote about the {} last week.',
  'Please look at this {} again.',
]


def _WriteTickets(path: pathlib.Path, is_train: bool) -> pathlib.Path:
  """In Train the length follows the class. Test has 25 of each class, of any length."""
  rng, rows = random.Random(is_train), [('id', 'Text', 'Category')]
  for name, (count, length, topics) in _TICKETS.items():
    for _ in range(count if is_train else 25):
      forms = rng.choices(_SENTENCES, k=length if is_train else rng.randint(1, 4))
      text = ' '.join(each.format(rng.choice(topics)) for each in forms)
      rows.append((str(len(rows)), f'{text} Ticket {rng.randrange(10_000)}.', name))
  with path.open('w', newline='') as stream:
    csv.writer(stream).writerows(rows)
  return path


def _Run(name: str, data: pathlib.Path, folder: pathlib.Path) -> None:
  if name == 'uneven':
    train, test = (_WriteTickets(folder / f'{x}.csv', x == 'train') for x in ('train', 'test'))
    model, columns, metric = 'Classifier', 'Text,Category', 'accuracy'
  else:
    model, *files, columns, metric = _WORK[name]
    train, test = (data / each for each in files)
  flags = f'--model=bert.finetune.{model}', f'--source={_SOURCE}', f'--logdir={folder / name}'
  start = time.monotonic()
  command = [
    sys.executable,
    '-m',
    'zoo.trainer',
    *flags,
    f'--input={train}',
    f'--columns={columns}',
  ]
  subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
  seconds, result = time.monotonic() - start, zoo.Evaluate(folder / name, test)
  weakest = min(float(row[3]) for row in spreadsheet.Read(result.tables['classes'])[1:])
  print(
    f'{name}: {metric} {result.scores[metric]:.2%}, lowest F1 {weakest:.2f}, {seconds:.0f} s',
    flush=True,
  )


if __name__ == '__main__':
  with tempfile.TemporaryDirectory() as scratch:
    for each in sys.argv[2:] or [*_WORK, 'uneven']:
      _Run(each, pathlib.Path(sys.argv[1]), pathlib.Path(scratch))
