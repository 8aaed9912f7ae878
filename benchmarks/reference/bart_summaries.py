"""Compares our summaries with those that bart_summaries_transformers.py recorded.

python benchmarks/reference/bart_summaries.py summaries.json
"""

import json
import pathlib
import sys
import time

import zoo


def Main(path: str) -> None:
  record = json.loads(pathlib.Path(path).read_bytes())
  summarize, start = zoo.Predictor(record['model']), time.monotonic()
  pairs = list(zip(summarize(record['passages']), record['summaries'], strict=True))
  differing = [pair for pair in pairs if pair[0] != pair[1]]
  for ours, theirs in differing:
    print(f'Ours:   {ours!r}\nTheirs: {theirs!r}')
  seconds = time.monotonic() - start
  print(f'{len(pairs) - len(differing)} of {len(pairs)} are identical, in {seconds:.0f} s.')
  sys.exit(1 if differing else 0)


if __name__ == '__main__':
  Main(*sys.argv[1:])
