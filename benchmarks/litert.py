"""Compares a model with its LiteRT exports, which run through their `example.py`.

  python benchmarks/litert.py PYTHON translation LOGDIR val.en val.de
  python benchmarks/litert.py PYTHON sst2 dev.tsv

PYTHON is that of an environment with only `ai-edge-litert` and the tokenizer's library.
"""

import argparse
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence

import sacrebleu

from zoo.core.data import lines

_SST2_MODEL = '--model=bert.pretrained.DistilBertSst2'
_SST2_LABELS = {'0': 'NEGATIVE', '1': 'POSITIVE'}
_TRAINER = [sys.executable, '-m', 'zoo.trainer']


def _Answers(command: Sequence[str], inputs: Sequence[str]) -> list[str]:
  given = ''.join(f'{line}\n' for line in inputs).encode()
  printed = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout
  return [line.partition('\t')[0] for line in printed.decode().split('\n')[:-1]]


def Compare(
  python: str, model: str, inputs: Sequence[str], score: Callable[[list[str]], str]
) -> None:
  live = _Answers([*_TRAINER, model, '--mode=predict'], inputs)
  print(f'paramzoo: {score(live)}', flush=True)
  for quantization in ('float32', 'int8'):
    with tempfile.TemporaryDirectory() as folder:
      flags = ['--mode=export', '--format=litert', f'--quantization={quantization}']
      subprocess.run([*_TRAINER, model, *flags, f'--output={folder}'], check=True)
      size = sum(each.stat().st_size for each in pathlib.Path(folder).iterdir())
      found = _Answers([python, '-I', f'{folder}/example.py'], inputs)
    same = sum(a == b for a, b in zip(found, live, strict=True))
    report = f'{score(found)}, {same:,} of {len(live):,} the same, {size / 1e6:.2f} MB'
    print(f'LiteRT in {quantization}: {report}', flush=True)


def Translation(python: str, logdir: str, *paths: str) -> None:
  sources, references = (list(lines.Read(pathlib.Path(path))) for path in paths)

  def Bleu(outputs: list[str]) -> str:
    return f'BLEU {sacrebleu.corpus_bleu(outputs, [references]).score:.2f}'

  Compare(python, f'--logdir={logdir}', sources, Bleu)


def Sst2(python: str, path: str) -> None:
  _, *rows = (line.split('\t') for line in lines.Read(pathlib.Path(path)))

  def Accuracy(outputs: list[str]) -> str:
    right = sum(x == _SST2_LABELS[label] for x, (_, label) in zip(outputs, rows, strict=True))
    return f'accuracy {right / len(rows):.2%}'

  Compare(python, _SST2_MODEL, [sentence for sentence, _ in rows], Accuracy)


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('python')
  parser.add_argument('work', choices=('translation', 'sst2'))
  parser.add_argument('paths', nargs='+')
  args = parser.parse_args()
  (Translation if args.work == 'translation' else Sst2)(args.python, *args.paths)


if __name__ == '__main__':
  Main()
