"""Measures the methods of translation, distillation and multi-task training on public data.

  python -m benchmarks.translation_methods PUBLIC WORK [--seeds=0,1] [FIGURE ...]

`public_data.py` says what PUBLIC holds. The figures are measured one at a time, in the order given,
through the command line. Each is added to `results/translation_methods.json` when it is done, and
is then skipped. Runs are kept in WORK, so after Ctrl-C or SIGTERM the same command goes on where it
was.
"""

import argparse
import csv
import json
import pathlib
from collections.abc import Sequence
from typing import NamedTuple

import sacrebleu

from benchmarks import billing, public_data
from zoo.core.system import process

_RESULTS = pathlib.Path(__file__).with_name('results') / 'translation_methods.json'
_METRICS = ('bleu', 'chrf', 'accuracy')
_TEACHER = 'bert.pretrained.DistilBertSst2'
# A run with a known end, by which its learning rate has fallen to 0.
_ANNEALED = 'train.max_steps:2000;train.early_stop.window:0;train.eval_interval_steps:400'
_LESS_DROPOUT = '*residual_dropout_prob:0.15;*input_dropout_prob:0.15'


class Figure(NamedTuple):
  """One row of a table. In its texts, {NAME} stands for the folder of another figure's run.

  Attributes:
    model: The registry key.
    data: A key of `public_data.DATA_SETS`, or nothing for the public files as they are.
    overrides: Of the model's params.
    flags: Any others for the trainer.
    scored: The logdir to score, within the figure's folder.
    needs: The figures whose runs it starts from. Their cost is not part of its own.
    has_test: Whether there is a Test set beside Dev.
  """

  model: str
  data: str
  overrides: Sequence[str] = ()
  flags: Sequence[str] = ()
  scored: str = ''
  needs: Sequence[str] = ()
  has_test: bool = True


def _LowResource(*overrides: str) -> Figure:
  return Figure('mt.parallel.LowResource', 'multi30k_5000', overrides)


def _RoundTrip(forward: str, *needs: str) -> Figure:
  starts = [f'task.forward_from:{forward}', 'task.backward_from:{back_translation}/backward_1']
  return Figure('mt.parallel.LowResourceRoundTrip', 'multi30k_5000', starts, needs=needs)


def _Sources(data: str, sides: str, *overrides: str) -> Figure:
  files = [f'{{{{split}}}}.{side}' for side in sides.split()]
  model = 'MultiSourceTiny' if len(files) > 2 else 'TransformerTiny'
  short = ['*num_layers:2', 'train.eval_interval_steps:0', 'train.lr_schedule.warmup_steps:50']
  return Figure(f'mt.parallel.{model}', data, [f'input.corpus.files:{files}', *short, *overrides])


def _ToEnglish(languages: str, steps: int = 900) -> Figure:
  rows = 'input.batching.constant_rows:True;input.batching.batch_size:96'
  small = f'task.codec.tokenizer.vocab_size:3000;train.max_steps:{steps}'
  return _Sources('multi30k_three', f'{languages} en', rows, small)


def _PostEditing(sides: str) -> Figure:
  small = 'train.max_epochs:3;input.batching.batch_size:1024;task.decode.search.beam_size:1'
  return _Sources('post_editing', f'{sides} pe', small)._replace(has_test=False)


FIGURES = {
  'plain': _LowResource(),
  'back_translation': _LowResource()._replace(flags=['--mode=back_translate'], scored='forward_1'),
  'round_trip': _RoundTrip('{plain}', 'plain', 'back_translation'),
  'round_trip_after_back_translation': _RoundTrip(
    '{back_translation}/forward_1', 'back_translation'
  ),
  'plain_annealed': _LowResource(_ANNEALED, _LESS_DROPOUT),
  'two_rounds': _LowResource(_ANNEALED, _LESS_DROPOUT, 'Train.corpus.weight:1')._replace(
    flags=['--mode=back_translate', '--rounds=2'], scored='forward_2'
  ),
  'subword_sampling': _LowResource('task.codec.subword_split_prob:0.1'),
  'r_drop': _LowResource('task.r_drop:RDrop;task.r_drop.weight:2', _LESS_DROPOUT),
  'german': _ToEnglish('de'),
  'french': _ToEnglish('fr'),
  'german_and_french': _ToEnglish('de fr'),
  'french_long': _ToEnglish('fr', 4500),
  'german_and_french_long': _ToEnglish('de fr', 4500),
  'student_alone': Figure('bert.student.BertTiny', 'sst2_2000', has_test=False),
  'student_taught': Figure(
    'bert.student.BertTiny',
    'sst2_2000',
    flags=['--mode=distill', f'--teacher={_TEACHER}', '--unlabeled={data}/unlabeled.txt'],
    has_test=False,
  ),
  'two_tasks': Figure('benchmarks.two_tasks.BertTiny', '', has_test=False),
  'post_editing_source': _PostEditing('src'),
  'post_editing_both': _PostEditing('src mt'),
  'chatbot': Figure(
    'mt.parallel.ChatbotTiny',
    'chatbot',
    ['train.max_epochs:8;train.eval_interval_steps:0;train.lr_schedule.warmup_steps:50'],
    has_test=False,
  ),
}


def _Train(name: str, seed: int, public: pathlib.Path, work: pathlib.Path) -> pathlib.Path:
  """Trains a figure's runs to their end, after those that they need. Returns their folder."""
  figure, folder = FIGURES[name], work / f'{name}_seed{seed}'
  if folder.with_suffix('.done').exists():
    return folder
  places = {each: _Train(each, seed, public, work) for each in figure.needs}
  places['data'] = public_data.Prepare(figure.data, public, work) if figure.data else public
  flags = [f'--model={figure.model}', f'--data_dir={places["data"]}', f'--logdir={folder}']
  for flag in [*figure.flags, *(f'--model_params_override={x}' for x in figure.overrides)]:
    flags.append(flag.format(**places))
  billing.Trainer([*flags, f'--seed={seed}'], folder.with_suffix('.seconds'))
  folder.with_suffix('.done').touch()
  return folder


def Measure(name: str, seed: int, public: pathlib.Path, work: pathlib.Path) -> dict[str, object]:
  """A figure's scores, and the cost of all its runs, scoring Dev along the way included."""
  figure, folder = FIGURES[name], _Train(name, seed, public, work)
  ends = [
    json.loads(path.read_text().splitlines()[-1]) for path in folder.glob('**/train/metrics.jsonl')
  ]
  result: dict[str, object] = {
    'steps': sum(end['step'] for end in ends),
    'tokens': sum(end['tokens'] for end in ends),
    'processor_seconds': billing.Seconds(folder.with_suffix('.seconds')),
    'processor': process.Processor(),
  }
  for dataset in ('Dev', 'Test') if figure.has_test else ('Dev',):
    flags = [f'--logdir={folder / figure.scored}', f'--job=decoder_once_{dataset}']
    scores = billing.Trainer(flags).items()
    result[dataset] = {key: x for key, x in scores if key.rpartition('/')[2] in _METRICS}
  return result


def Baselines(public: pathlib.Path) -> dict[str, object]:
  """What needs no model: copying the machine's translation, and naming the commonest class."""
  machine, edited = (
    (public / f'post_editing/dev.{x}').read_text().splitlines() for x in ('mt', 'pe')
  )
  found: dict[str, object] = {
    'post_editing_copy': {
      'bleu': sacrebleu.corpus_bleu(machine, [edited], force=True).score,
      'chrf': sacrebleu.corpus_chrf(machine, [edited]).score,
    }
  }
  for name, delimiter in (('sst2/dev.tsv', '\t'), ('banking77/test.csv', ',')):
    with (public / name).open(newline='') as stream:
      labels = [row[-1] for row in csv.reader(stream, delimiter=delimiter)][1:]
    found[f'{name}: commonest class'] = {
      'accuracy': max(map(labels.count, set(labels))) / len(labels)
    }
  return found


def Main() -> None:
  parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawTextHelpFormatter
  )
  parser.add_argument('data', type=pathlib.Path)
  parser.add_argument('work', type=pathlib.Path)
  parser.add_argument('figures', nargs='*', help=f'By default all: {" ".join(FIGURES)}')
  parser.add_argument('--seeds', default='0,1')
  parser.add_argument('--results', type=pathlib.Path, default=_RESULTS)
  args = parser.parse_intermixed_args()
  if unknown := set(args.figures) - set(FIGURES):
    parser.error(f'There is no figure {", ".join(sorted(unknown))}.')
  public, work = args.data.resolve(), args.work.resolve()
  work.mkdir(parents=True, exist_ok=True)
  results = json.loads(args.results.read_text()) if args.results.exists() else {}

  def Keep() -> None:
    args.results.write_text(json.dumps(results, indent=1) + '\n')

  results['baselines'] = Baselines(public)
  Keep()
  for seed in map(int, args.seeds.split(',')):
    for name in args.figures or FIGURES:
      if f'seed {seed}' not in results.get(name, {}):
        result = Measure(name, seed, public, work)
        results.setdefault(name, {})[f'seed {seed}'] = result
        Keep()
        print(f'{name}, seed {seed}: {result}', flush=True)


if __name__ == '__main__':
  Main()
