"""Trains a registered model as it stands, keeps its figure, and writes docs/catalog.md.

  python benchmarks/catalog.py [KEY [--data_dir=DIR] [--logdir=DIR]]

With no key it only writes the page. A run that was interrupted resumes.
"""

import argparse
import importlib
import itertools
import json
import math
import pathlib
import subprocess
import sys
from collections.abc import Iterator

from zoo import model_registry
from zoo.core import base_layer, hyperparams
from zoo.core.runners import journal
from zoo.core.runners.logdir import Logdir
from zoo.core.system import process

PAGE = pathlib.Path(__file__).parents[1] / 'docs/catalog.md'
_RESULTS = pathlib.Path(__file__).with_name('results')
_HEADLINE_METRICS = ('wer', 'rougeL', 'bleu', 'f1', 'perplexity', 'accuracy')
_INTRODUCTION = """# Catalog

`zoo-trainer --model=KEY` trains any of these; add `--data_dir` where it needs your files.
`python benchmarks/catalog.py KEY` does so too, scores the result, and writes this page.
Each figure is one seed's. Times include scoring Dev along the way, on a machine that was shared.
Sizes count a vocabulary at its upper bound, and two classes where the data decides.
"""


def Record(key: str, data_dir: str | None, logdir: Logdir) -> None:
  trainer = [sys.executable, '-m', 'zoo.trainer', f'--logdir={logdir.path}']
  data = [f'--data_dir={data_dir}'] if data_dir else []
  subprocess.run([*trainer, f'--model={key}', *data], check=True)
  config = logdir.ReadConfig()
  if config['overrides']:
    sys.exit(f'{logdir.path} was trained with overrides. Use another --logdir.')
  dataset = 'Test' if 'Test' in config['datasets'] else 'Dev'
  subprocess.run([*trainer, f'--job=evaler_once_{dataset},decoder_once_{dataset}'], check=True)
  last = journal.MetricsFile(logdir.metrics).Rows()[-1]
  result = {name: last[name] for name in ('step', 'tokens', 'epoch', 'seconds')} | {
    'cores': process.NumCores(),
    'processor': process.Processor(),
    'dataset': dataset,
    'scores': logdir.ReadScores(dataset.lower(), logdir.ScoredSteps(dataset.lower())[-1]),
  }
  _RESULTS.mkdir(exist_ok=True)
  (_RESULTS / f'{key}.json').write_text(json.dumps(result, indent=2) + '\n')


def Page() -> str:
  models = model_registry.GetAllRegisteredClasses().items()
  built_in = [(key, cls) for key, cls in models if cls.__module__.startswith('zoo.')]
  modules = itertools.groupby(built_in, lambda pair: pair[1].__module__)
  return '\n'.join([_INTRODUCTION, *(line for each in modules for line in _Section(*each))])


def _Section(module: str, models: Iterator[tuple[str, type]]) -> Iterator[str]:
  yield f'## {module.removeprefix("zoo.")}\n'
  yield importlib.import_module(module).__doc__.strip() + '\n'
  yield '| Key | Model | Parameters | Figure | Cost |\n|---|---|--:|---|---|'
  for key, cls in models:
    task = cls().Task()
    size = sum(math.prod(var.shape) for var in base_layer.Outline(task).vars.Flatten())
    figure, cost = _Outcome(key, task)
    yield f'| `{key}` | {cls.__doc__.splitlines()[0]} | {size / 1e6:,.2f}M | {figure} | {cost} |'
  yield ''


def _Outcome(key: str, task: hyperparams.Params) -> tuple[str, str]:
  if not (path := _RESULTS / f'{key}.json').exists():
    start = ''
    if task.pretrained is not None:
      source = task.pretrained.source
      start = f'Loads `{source}`. ' if source else 'Needs `task.pretrained.source`. '
    return start + ('' if '.pretrained.' in key else 'Not trained to the end'), ''
  result = json.loads(path.read_text())
  metric = next(name for name in _HEADLINE_METRICS if name in result['scores'])
  work = (
    f'{result["tokens"] / 1e6:.1f}M tokens' if result['tokens'] else f'{result["epoch"]:g} epochs'
  )
  cores = f'{result["cores"]} cores' if result['cores'] > 1 else '1 core'
  machine = f'{cores} of {result["processor"]}'
  return (
    f'{result["dataset"]} {metric} **{result["scores"][metric]:.4g}**',
    f'{work}; {result["seconds"] / 60:.1f} min on {machine}',
  )


def Main() -> None:
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('key', nargs='?')
  parser.add_argument('--data_dir')
  parser.add_argument('--logdir')
  args = parser.parse_args()
  if args.key:
    Record(args.key, args.data_dir, Logdir(args.logdir or f'runs/{args.key}'))
  PAGE.write_text(Page())


if __name__ == '__main__':
  Main()
