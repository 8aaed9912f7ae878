"""Compares the translation methods on small public corpora, through the command line.

  python benchmarks/translation_methods.py DATA WORK [chatbot] [post_editing] [low_resource]

DATA holds `chatbot/`, `post_editing/` and `multi30k/`. Runs are kept in WORK, and resume.
"""

import argparse
import gzip
import pathlib
import subprocess
import sys

_PARALLEL_PAIRS = 5000
_MONOLINGUAL_LINES = 5000
# Every method may send this many target tokens through a model, forwards and backwards.
_BUDGET = 500_000


def _Trainer(*flags: str, text: str | None = None) -> str:
  command = [sys.executable, '-m', 'zoo.trainer', *flags]
  return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def _Train(logdir: pathlib.Path, model: str, folder: pathlib.Path, *overrides: str) -> None:
  changes = ';'.join(
    ['train.eval_interval_steps:0', 'train.lr_schedule.warmup_steps:50', *overrides]
  )
  printed = _Trainer(
    f'--model=mt.parallel.{model}',
    f'--logdir={logdir}',
    f'--data_dir={folder}',
    f'--model_params_override={changes}',
  )
  scores = [
    line for line in printed.splitlines() if line.startswith(('bleu:', 'chrf:', 'log_pplx:'))
  ]
  print(f'{logdir.name:20}', *scores, sep='  ', flush=True)


def Chatbot(data: pathlib.Path, work: pathlib.Path) -> None:
  _Train(work / 'chatbot', 'ChatbotTiny', data / 'chatbot', 'train.max_epochs:8')
  print(
    _Trainer(f'--logdir={work / "chatbot"}', '--mode=predict', text='너무 피곤해\n오늘 헤어졌어\n')
  )


def PostEditing(data: pathlib.Path, work: pathlib.Path) -> None:
  for name, model, sides in (
    ('source_alone', 'TransformerTiny', 'src pe'),
    ('two_sources', 'MultiSourceTiny', 'src mt pe'),
  ):
    files = [f'{{split}}.{side}' for side in sides.split()]
    small = '*num_layers:2;input.batching.batch_size:1024;task.decode.search.beam_size:1'
    _Train(
      work / name,
      model,
      data / 'post_editing',
      f'input.corpus.files:{files}',
      'train.max_epochs:3',
      small,
    )


def LowResource(data: pathlib.Path, work: pathlib.Path) -> None:
  folder = work / 'multi30k_5000'
  folder.mkdir(exist_ok=True)
  for language, side in (('en', 'src'), ('de', 'tgt')):
    train, dev = (
      gzip.decompress((data / f'multi30k/{split}.{language}.gz').read_bytes()).splitlines(True)
      for split in ('train', 'val')
    )
    parts = {'train': train[:_PARALLEL_PAIRS], 'dev': dev}
    if side == 'tgt':
      parts['mono'] = train[_PARALLEL_PAIRS:][:_MONOLINGUAL_LINES]
    for split, lines in parts.items():
      (folder / f'{split}.{side}').write_bytes(b''.join(lines))

  def Train(name: str, model: str, share: float, *overrides: str) -> None:
    small = '*num_layers:2;input.batching.batch_size:1024'
    _Train(work / name, model, folder, f'train.max_tokens:{share * _BUDGET}', small, *overrides)

  Train('plain', 'TransformerTiny', 1)
  Train('round_trip', 'RoundTripTiny', 1 / 4)
  Train('reverse', 'TransformerTiny', 0.4, "input.corpus.files:['{split}.tgt', '{split}.src']")
  _Trainer(
    f'--logdir={work / "reverse"}',
    '--mode=predict',
    '--beam_size=1',
    f'--input={folder / "mono.tgt"}',
    f'--output={folder / "mono.src"}',
  )
  synthetic = [
    'Train.corpus[1]:AlignedText',
    "Train.corpus[1].files:['mono.src', 'mono.tgt']",
    'Train.corpus[1].tag:<BT>',
    'Train.corpus[1].weight:0.5',
  ]
  Train('back_translation', 'TransformerTiny', 0.6, *synthetic)


if __name__ == '__main__':
  parts = {'chatbot': Chatbot, 'post_editing': PostEditing, 'low_resource': LowResource}
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('data', type=pathlib.Path)
  parser.add_argument('work', type=pathlib.Path)
  parser.add_argument('parts', nargs='*', default=list(parts))
  args = parser.parse_args()
  args.work.mkdir(parents=True, exist_ok=True)
  for part in args.parts:
    parts[part](args.data, args.work)
