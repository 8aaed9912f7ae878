"""Trains `lm.pretrained.SmolLm2Dpo` on a generated preference, and scores held-out pairs.

python benchmarks/preferences.py FOLDER

Both answers hold the same two words, an animal and a food. By day the animal should come first, and
by night the food. So no length and no single token, in any place, tells the answers apart. Dev has
only pairs of words that Train lacks.
"""

import itertools
import json
import pathlib
import random
import sys

import zoo

ANIMALS = 'cat dog horse cow sheep goat wolf bear lion tiger mouse fox'.split()  # noqa: SIM905
FOODS = 'bread rice cheese soup cake pasta butter salad pie pizza honey jam'.split()  # noqa: SIM905
HELD_OUT = 50
# Plain prompts are a fifth as long as those of the chat template.
OVERRIDES = {
  'task.codec.chat_template': '',
  'input.batching.batch_size': 128,
  'train.max_steps': 60,
  'train.learning_rate': 1e-3,
}


def Rows(words: list[tuple[str, str]]) -> list[dict[str, str]]:
  rows = []
  for animal, food in words:
    first, second = f' {animal} {food}', f' {food} {animal}'
    rows.append({'prompt': 'Day:', 'chosen': first, 'rejected': second})
    rows.append({'prompt': 'Night:', 'chosen': second, 'rejected': first})
  return rows


def Main(folder: pathlib.Path) -> None:
  words = list(itertools.product(ANIMALS, FOODS))
  random.Random(0).shuffle(words)
  dev = Rows(words[:HELD_OUT])
  folder.mkdir(parents=True, exist_ok=True)
  for split, rows in (('dev', dev), ('train', Rows(words[HELD_OUT:]))):
    (folder / f'{split}.jsonl').write_text(''.join(json.dumps(row) + '\n' for row in rows))
  key = 'lm.pretrained.SmolLm2Dpo'
  result = zoo.Train(key, folder / 'run', overrides=OVERRIDES, data_dir=folder)
  print('After:', result.scores, flush=True)
  before = zoo.Predictor(key, overrides=OVERRIDES).Score([tuple(row.values()) for row in dev])
  print('Before: likelihood_accuracy', sum(margin > 0 for margin in before) / len(before))


if __name__ == '__main__':
  Main(pathlib.Path(sys.argv[1]))
