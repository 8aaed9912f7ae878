"""Times paramzoo beside the peers that are installed, and prints the table of docs/speed.md.

  python benchmarks/speed.py DATA [--opennmt=PYTHON] [--torch=PYTHON] [--rounds=3] [--only=PART]

DATA holds `multi30k/`, `sst2/` and `an4/`. Each peer runs in an environment of its own, and trains
on the batches that our input makes. The contestants take turns, and the table gives their medians.
The first round fills our cache, so take three or more.
"""

import argparse
import collections
import json
import os
import pathlib
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from zoo.core.system import process

_STEPS = 24
_WARM_UP_SHARE = 1 / 6
_DRIVERS = pathlib.Path(__file__).with_name('drivers')
_PARTS = (
  'training',
  'start',
  'answer',
  'decoding',
  'engine',
  'DistilBERT',
  'LoRA',
  'rows',
  'speech',
)
_OURS, _COLD = 'paramzoo', 'paramzoo, no stored graph'
_EVERY_STEP_AND_NO_DEV = 'train.summary_interval_steps:1;task.eval.start_*_after:9999'
_ANSWER_TOKENS = 32
_TRAINER = (sys.executable, '-m', 'zoo.trainer')
_OUR_ALLOCATOR = (
  'env',
  'MALLOC_MMAP_MAX_=0',
  f'MALLOC_TRIM_THRESHOLD_={2**40}',
  'MALLOC_ARENA_MAX=1',
)


class Contestant(NamedTuple):
  """A command that appends `seconds` and `tokens` so far to `log`. One with no log is just run."""

  part: str
  name: str
  command: Sequence[str]
  log: pathlib.Path | None = None


class Timing(NamedTuple):
  rate: float
  first_result_seconds: float
  peak_gigabytes: float
  other_load_cores: float


def _Contestants(args: argparse.Namespace, folder: pathlib.Path) -> Iterator[Contestant]:
  """Those of one round, which write under `folder`/round."""
  logdir = folder / 'round'

  def Trainer(
    part: str, name: str, model: str, data: pathlib.Path, more: str = '', steps: int = _STEPS
  ) -> Contestant:
    overrides = f'train.max_steps:{steps};{_EVERY_STEP_AND_NO_DEV};{more}'
    own = logdir / f'{part} {name}'
    flags = f'--model={model}', f'--data_dir={data}', f'--logdir={own}'
    command = *_TRAINER, *flags, f'--model_params_override={overrides}'
    return Contestant(part, name, command, own / 'train/metrics.jsonl')

  def Answer(part: str, name: str, model: str, *flags: str) -> Contestant:
    question = f'--input={folder / "question.txt"}', f'--max_new_tokens={_ANSWER_TOKENS}'
    return Contestant(
      part, name, [*_TRAINER, '--mode=predict', f'--model={model}', *question, *flags]
    )

  reference = 'mt.multi30k.TransformerSmall', args.data / 'multi30k'
  yield Trainer('training', _COLD, *reference, steps=2)
  yield Trainer('training', _OURS, *reference)
  yield Trainer('training', f'{_OURS}, bfloat16', *reference, 'task.fprop_dtype:bfloat16')
  yield Trainer('DistilBERT', _OURS, 'bert.finetune.Classifier', args.data / 'sst2')
  yield Trainer('LoRA', _OURS, 'lm.pretrained.SmolLm2Lora', folder, steps=3)
  yield Trainer('LoRA', 'Full fine-tuning', 'lm.pretrained.SmolLm2', folder, steps=3)
  for name, length in ((_OURS, 8192), ('Rows of 1,024', 1024)):
    sizes = f'task.codec.row_length:{length};input.batching.batch_size:16384'
    yield Trainer('rows', name, 'lm.text.LlamaTiny', folder, sizes, steps=2)
  yield Contestant('start', _OURS, [*_TRAINER, '--mode=list_models'])
  yield Contestant('start', 'import tensorflow', [sys.executable, '-c', 'import tensorflow'])
  yield Contestant('start', '--help', [*_TRAINER, '--help'])
  yield Answer('answer', _COLD, 'lm.pretrained.SmolLm2')
  yield Answer('answer', _OURS, 'lm.pretrained.SmolLm2')
  if args.torch:
    driver = str(_DRIVERS / 'transformers_answer.py'), str(folder), str(_ANSWER_TOKENS)
    yield Contestant('answer', 'Transformers', [args.torch, '-B', *driver])
  yield Answer(
    'engine', _OURS, 't5.pretrained.T5Small', '--engine=ctranslate2', '--quantization=int8'
  )
  drivers = [
    ('training', 'OpenNMT-tf', [args.opennmt], 'opennmt_training'),
    ('training', 'OpenNMT-tf, our allocator', [*_OUR_ALLOCATOR, args.opennmt], 'opennmt_training'),
    ('training', 'PyTorch, our allocator', [*_OUR_ALLOCATOR, args.torch], 'pytorch_training'),
    ('training', 'The matrix-product limit', [sys.executable], 'matrix_products'),
    ('decoding', _OURS, [sys.executable], 'paramzoo_decoding'),
    ('decoding', 'Transformers', [args.torch], 'transformers_decoding'),
    ('decoding', 'CTranslate2', [args.torch], 'ctranslate2_decoding'),
    ('engine', _OURS, [sys.executable], 'paramzoo_engine'),
    ('engine', 'CTranslate2', [args.torch], 'ctranslate2_int8'),
    ('DistilBERT', 'Transformers', [args.torch], 'transformers_distilbert'),
    ('speech', _OURS, [sys.executable], 'paramzoo_speech'),
    ('speech', 'Transformers', [args.torch], 'transformers_speech'),
    ('speech', 'faster-whisper', [args.torch], 'faster_whisper_speech'),
  ]
  for i, (part, name, python, driver) in enumerate(drivers):
    if all(python):
      log = logdir / f'{i}.jsonl'
      arguments = map(str, [_DRIVERS / f'{driver}.py', folder, log])
      yield Contestant(part, name, [*python, '-B', *arguments], log)


def _BusySeconds() -> float:
  user, nice, system = map(int, pathlib.Path('/proc/stat').read_text().split()[1:4])
  return (user + nice + system) / os.sysconf('SC_CLK_TCK')


def _Time(contestant: Contestant) -> dict[str, Timing]:
  """The timing of each work that it logs."""
  start, busy, log = time.monotonic(), _BusySeconds(), contestant.log
  quiet = subprocess.DEVNULL
  child = subprocess.Popen(contestant.command, stdout=quiet, stderr=quiet)
  has_ended = os.WEXITED | os.WNOHANG | os.WNOWAIT
  while not ((log and log.exists()) or os.waitid(os.P_PID, child.pid, has_ended)):
    time.sleep(0.05)
  first_result = time.monotonic() - start
  _, child.returncode, usage = os.wait4(child.pid, 0)
  if child.returncode:
    sys.exit(f'This failed: {shlex.join(contestant.command)}')
  others = (_BusySeconds() - busy - usage.ru_utime - usage.ru_stime) / (time.monotonic() - start)
  rates = _Rates(log, contestant.part) if log else {contestant.part: 1 / first_result}
  return {
    work: Timing(rate, first_result, usage.ru_maxrss / 2**20, others)
    for work, rate in rates.items()
  }


def _Rates(log: pathlib.Path, default_work: str) -> dict[str, float]:
  rows = collections.defaultdict(list)
  for row in map(json.loads, log.read_text().splitlines()):
    rows[row.get('work', default_work)].append(row)
  ends = {work: (each[int(len(each) * _WARM_UP_SHARE)], each[-1]) for work, each in rows.items()}
  return {
    work: (last['tokens'] - first['tokens']) / (last['seconds'] - first['seconds'])
    for work, (first, last) in ends.items()
  }


def _Versions(args: argparse.Namespace) -> Iterator[str]:
  yield f'{process.NumCores()} cores of {process.Processor()}'
  for python, packages in (
    (sys.executable, ['tensorflow']),
    (args.opennmt, ['OpenNMT-tf']),
    (args.torch, ['torch', 'transformers', 'ctranslate2', 'faster-whisper']),
  ):
    if python:
      for name in packages:
        program = f'import importlib.metadata as m; print(m.version({name!r}))'
        yield f'{name} {subprocess.check_output([python, "-c", program], text=True).strip()}'


def _PrintTable(timings: dict[str, dict[str, list[Timing]]]) -> None:
  print('| Work | Program | Rate | Ours is | First result | Peak memory | Other load |')
  print('|---' * 7 + '|')
  for work, by_name in timings.items():
    medians = {
      name: Timing(*map(statistics.median, zip(*each, strict=True)))
      for name, each in by_name.items()
    }
    for name, (rate, first, peak, others) in medians.items():
      print(
        f'| {work} | {name} | {rate:,.2f} | {medians[_OURS].rate / rate:.2f}× | {first:.1f} s '
        f'| {peak:.2f} GB | {others:.2f} cores |'
      )


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('data', type=pathlib.Path)
  parser.add_argument('--opennmt', help='a Python that has OpenNMT-tf')
  parser.add_argument('--torch', help='a Python that has PyTorch, Transformers and faster-whisper')
  parser.add_argument('--rounds', type=int, default=3)
  parser.add_argument('--only', choices=_PARTS, action='append', help='it may be repeated')
  args = parser.parse_args()
  timings = collections.defaultdict(lambda: collections.defaultdict(list))
  graphs = collections.defaultdict(set)
  with tempfile.TemporaryDirectory() as name:
    folder = pathlib.Path(name)
    os.environ['ZOO_CACHE_DIR'] = str(folder / 'cache')
    parts = set(args.only or _PARTS)
    for writer, served in (('inputs', parts - {'speech'}), ('recordings', parts & {'speech'})):
      if served:
        inputs = [_DRIVERS / f'paramzoo_{writer}.py', folder, args.data, str(_STEPS)]
        subprocess.run([sys.executable, '-B', *inputs], check=True)
    contestants = [each for each in _Contestants(args, folder) if each.part in parts]
    for _ in range(args.rounds):
      (folder / 'round').mkdir()
      for contestant in sorted(contestants, key=lambda each: _PARTS.index(each.part)):
        if contestant.name == _COLD:
          for path in graphs.pop(contestant.part, ()):
            path.unlink()
        before = set(folder.glob('cache/graphs/*'))
        for work, timing in _Time(contestant).items():
          print(f'{work}, {contestant.name}: {timing.rate:,.1f}', file=sys.stderr)
          timings[work][contestant.name].append(timing)
        graphs[contestant.part] |= set(folder.glob('cache/graphs/*')) - before
      shutil.rmtree(folder / 'round')
  print(*_Versions(args), sep='; ')
  _PrintTable(timings)


if __name__ == '__main__':
  Main()
