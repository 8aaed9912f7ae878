"""Measures registered models as they stand, keeps their figures, and writes docs/catalog.md.

  python -m benchmarks.catalog [KEY ...] [--data=PUBLIC] [--work=DIR]

`public_data.py` says what PUBLIC holds, and `trials.py` how each model is measured. With no key it
only writes the page. Runs are kept in DIR, so one that was interrupted resumes.
"""

import argparse
import importlib
import itertools
import json
import math
import pathlib
from collections.abc import Iterator

from benchmarks import billing, public_data, trials
from zoo import model_registry
from zoo.core import base_layer, hyperparams
from zoo.core.system import process

PAGE = pathlib.Path(__file__).parents[1] / 'docs/catalog.md'
_RESULTS = pathlib.Path(__file__).with_name('results')
_FORMATS = {
  'accuracy': '{:.1%} accuracy',
  'bleu': '{:.2f} BLEU',
  'exact_match': '{:.1%} exact',
  'f1': '{:.1%} F1',
  'perplexity': '{:.2f} perplexity',
  'recall_at_1': '{:.1%} recall@1',
  'spearman': '{:.3f} Spearman',
  'wer': '{:.1%} WER',
}
_INTRODUCTION = """# Catalog

`zoo-trainer --model=KEY` runs any of these. Add `--data_dir` where a model needs your files.

One command repeats a figure, from the public files that `benchmarks/public_data.py` lists:

```sh
python -m benchmarks.catalog bert.pretrained.DistilBertSst2 --data=PUBLIC
```

A model under `pretrained` is scored as it was released, and any other is first trained with its
defaults and one seed. [The last table](#data) describes the data, with trivial baselines. A cost is
the time for training and scoring on a shared machine, in minutes of one core. "Untrained" means
that this command has not been run for the recipe, though its family's page may have figures. Sizes
count a vocabulary at its upper bound, and two classes where the data decides their number.
"""


def Record(key: str, public: pathlib.Path, work: pathlib.Path) -> None:
  """Runs a model's trial, and keeps the result."""
  trial = trials.TRIALS[key]
  data = public_data.Prepare(trial.data, public, work)
  logdir, bill = f'--logdir={work / key}', work / f'{key}.seconds'
  model = [f'--model={key}', logdir, *trial.flags]
  if isinstance(trial.scored, str):
    billing.Trainer([*model, f'--data_dir={data}'], bill)
    jobs = f'evaler_once_{trial.scored},decoder_once_{trial.scored}'
    scores = billing.Trainer([logdir, f'--job={jobs}'], bill)
  else:
    files = ','.join(str(data / name) for name in trial.scored)
    bill.unlink(missing_ok=True)
    scores = billing.Trainer([*model, '--mode=evaluate', f'--input={files}'], bill)
  result = {
    'processor_seconds': billing.Seconds(bill),
    'processor': process.Processor(),
    'scores': scores,
  }
  (_RESULTS / f'{key}.json').write_text(json.dumps(result, indent=2) + '\n')


def Page() -> str:
  models = model_registry.GetAllRegisteredClasses().items()
  built_in = [(key, cls) for key, cls in models if cls.__module__.startswith('zoo.')]
  modules = itertools.groupby(built_in, lambda pair: pair[1].__module__)
  sections = [line for each in modules for line in _Section(*each)]
  return '\n'.join([_INTRODUCTION, *sections, *_DataSection()])


def _Section(module: str, models: Iterator[tuple[str, type]]) -> Iterator[str]:
  yield f'## {module.removeprefix("zoo.")}\n'
  yield importlib.import_module(module).__doc__.strip() + '\n'
  yield '| Key | Model | Parameters | Figure | Cost |\n|---|---|--:|---|--:|'
  for key, cls in models:
    task = cls().Task()
    size = sum(math.prod(var.shape) for var in base_layer.Outline(task).vars.Flatten())
    about = cls.__doc__.splitlines()[0] + _Start(task)
    yield f'| `{key}` | {about} | {size / 1e6:,.2f}M | {" | ".join(_FigureAndCost(key))} |'
  yield ''


def _Start(task: hyperparams.Params) -> str:
  if task.pretrained is None:
    return ''
  source = task.pretrained.source
  return f' It loads `{source}`.' if source else ' It needs `--source`.'


def _FigureAndCost(key: str) -> tuple[str, str]:
  if not (path := _RESULTS / f'{key}.json').exists():
    return 'Not scored' if '.pretrained.' in key else 'Untrained', ''
  result, trial = json.loads(path.read_text()), trials.TRIALS[key]
  score = _FORMATS[trial.metric].format(result['scores'][trial.metric])
  figure = f'**{score}** on {public_data.DATA_SETS[trial.data].title}'
  if trial.published:
    figure += f'. Published: {trial.published}'
  return figure, f'{result["processor_seconds"] / 60:.1f} min'


def _DataSection() -> Iterator[str]:
  used = {x.data for key, x in trials.TRIALS.items() if (_RESULTS / f'{key}.json').exists()}
  yield '## Data\n'
  yield "`benchmarks/results/` has each figure's other scores and its processor.\n"
  yield '| Name | Content | Trivial baseline |\n|---|---|---|'
  for name, each in public_data.DATA_SETS.items():
    if name in used:
      yield f'| {each.title[0].upper()}{each.title[1:]} | {each.about} | {each.baseline} |'
  yield ''


def Main() -> None:
  parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawTextHelpFormatter
  )
  parser.add_argument('keys', nargs='*')
  parser.add_argument('--data', type=pathlib.Path, default='.')
  parser.add_argument('--work', type=pathlib.Path, default='runs/catalog')
  args = parser.parse_args()
  if unknown := set(args.keys) - set(trials.TRIALS):
    parser.error(f'trials.py has no trial of {", ".join(sorted(unknown))}.')
  for key in args.keys:
    Record(key, args.data.resolve(), args.work.resolve())
  PAGE.write_text(Page())


if __name__ == '__main__':
  Main()
