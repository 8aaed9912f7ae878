"""A run's report: one HTML file, made from what its logdir holds."""

import collections
import json
import os
from collections.abc import Iterable, Iterator

from zoo.core import errors
from zoo.core.runners import error_summary, loop
from zoo.core.runners.error_summary import NO_CLASS
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.studies import curves, markup, predictions
from zoo.core.runners.studies.comparison import COUNTS
from zoo.core.system import html_tree, spreadsheet

_Rows = list[list[str]]
_MATRIX_CLASSES, _LISTED_CLASSES, _CONFUSIONS, _EXAMPLES = 24, 500, 10, 25
_LONGEST_TEXT, _MOST_TOKENS = 600, 80
_OTHERS = '(other classes)'


class Result(loop.Result):
  """How a run ended. A notebook shows its scores, its curves and its samples."""

  def _repr_html_(self) -> str:
    scores = [[name, x] for name, x in sorted(self.scores.items()) if not name.startswith(COUNTS)]
    parts = [markup.Tag('p', f'{self.logdir}, at step {self.step:,}')]
    if scores:
      parts.append(markup.Table(['Dev', 'score'], scores))  # type: ignore[arg-type]
    if self.not_finite:
      parts.append(markup.Tag('p', f'NaN or infinite: {", ".join(self.not_finite)}'))
    charts = ''.join(_Charts(Logdir(self.logdir), self.scores))
    # The charts are drawn for a white page, and a notebook's may be dark.
    parts.append(f'<div style="background:#fff">{charts}</div>')
    if self.samples:
      parts.append(markup.Table(['input', 'output'], [row[:2] for row in self.samples]))
    return html_tree.Verbatim(''.join(parts))


def Page(logdir: Logdir) -> str:
  saved, datasets = logdir.ReadConfig(), logdir.ScoredDatasets()
  if saved is None and not datasets:
    raise errors.NotFoundError(f'{logdir.path} holds no run and no scores. Check --logdir.')
  steps = {name: max(logdir.ScoredSteps(name)) for name in datasets}
  parts = []
  if saved:
    changes = '; '.join(map(':'.join, saved['overrides']))
    parts.append(markup.Tag('p', saved['model'] + (f', with {changes}' if changes else '')))
  parts += [*_Scores(logdir, steps), *_Curves(logdir, steps.get('dev'))]
  for name, step in steps.items():
    parts += _Errors(logdir, name, step)
  return markup.Document(logdir.path.absolute().name, parts)


def _Scores(logdir: Logdir, steps: dict[str, int]) -> Iterator[str]:
  scores = {name: logdir.ReadScores(name, step) for name, step in steps.items()}
  metrics = sorted({x for each in scores.values() for x in each if not x.startswith(COUNTS)})
  rows: list[list[str | float]] = []
  for name, each in scores.items():
    size = int(each.get('num_records', each.get('num_samples', 0)))
    rows.append([name, *(each.get(metric, '') for metric in metrics), size, steps[name]])
  yield markup.Tag('h2', 'Scores')
  yield (
    markup.Table(['data', *metrics, 'examples', 'step'], rows)
    if rows
    else markup.Tag('p', 'None yet.')
  )


def _Curves(logdir: Logdir, last_step: int | None) -> Iterator[str]:
  if charts := _Charts(logdir, [] if last_step is None else logdir.ReadScores('dev', last_step)):
    yield from (markup.Tag('h2', 'Curves'), *charts)


def _Charts(logdir: Logdir, metrics: Iterable[str]) -> list[str]:
  found = {'Train loss': curves.TrainingLoss(logdir)}
  for name in metrics:
    curve = curves.DevScores(logdir, name)
    if not name.startswith(COUNTS) and any(curve.values()):
      found[f'Dev {name}'] = curve
  return [markup.Chart(title, curve) for title, curve in found.items() if curve]


def _Errors(logdir: Logdir, dataset: str, step: int) -> Iterator[str]:
  examples = predictions.Read(logdir, dataset, step)
  classes, confusions, attention = (
    spreadsheet.Read(logdir.TablePath(dataset, name, step))
    for name in ('classes', 'confusions', 'attention')
  )
  if not (examples or classes or attention):
    return
  yield markup.Tag('h2', f'{dataset}, at step {step:,}')
  record = logdir.TablePath(dataset, 'score', step).with_suffix('.json')
  if record.exists() and (names := json.loads(record.read_bytes())['files']):
    yield markup.Tag('p', f'From {", ".join(names):.{_LONGEST_TEXT}}')
  if classes:
    yield from _Classes(classes, confusions)
    yield from _ConfusionMatrix(classes[1:], confusions[1:])
  if examples:
    yield from _WorstExamples(examples[0], examples[1:])
  if attention:
    yield from _Attention(attention)


def _Classes(classes: _Rows, confusions: _Rows) -> Iterator[str]:
  weakest = error_summary.WeakestFirst(classes[1:])[:_LISTED_CLASSES]
  yield markup.Tag('h3', 'Classes, the weakest first')
  yield markup.Table(classes[0], [[x, *map(float, shares), int(n)] for x, *shares, n in weakest])
  if commonest := confusions[1 : 1 + _CONFUSIONS]:
    yield markup.Tag('h3', 'Commonest confusions')
    yield markup.Table(
      confusions[0], [[a or NO_CLASS, b or NO_CLASS, int(n)] for a, b, n in commonest]
    )


def _ConfusionMatrix(classes: _Rows, confusions: _Rows) -> Iterator[str]:
  """Of many classes, it shows those of the commonest confusions."""
  ranked = [*(name for row in confusions for name in row[:2] if name), *(row[0] for row in classes)]
  shown = sorted(list(dict.fromkeys(ranked))[:_MATRIX_CLASSES])
  labels = {name: name for name in shown} | {'': NO_CLASS}
  counts = collections.Counter[tuple[str, str]]()
  for name, _, recall, _, support in classes:
    if name in labels:
      counts[name, name] = round(float(recall) * int(support))
  for wanted, given, count in confusions:
    if wanted in labels or given in labels:
      counts[labels.get(wanted, _OTHERS), labels.get(given, _OTHERS)] += int(count)
  rows, columns = (
    shown + [x for x in (_OTHERS, NO_CLASS) if any(pair[side] == x for pair in counts)]
    for side in (0, 1)
  )
  text = 'Each row is a right class, and each column a predicted one.'
  if len(shown) < len(classes):
    text += f' These are the {len(shown)} of {len(classes):,} classes that are confused most.'
  yield from (markup.Tag('h3', 'Confusion matrix'), markup.Tag('p', text))
  yield markup.Matrix(rows, columns, [[counts[a, b] for b in columns] for a in rows])


def _WorstExamples(header: predictions.Row, rows: list[predictions.Row]) -> Iterator[str]:
  """Of equally bad answers, the most confident come first."""
  sign = -1 if header.measure.endswith('error') else 1
  judged = [row for row in rows if row.measure and row.reference != row.prediction]
  judged.sort(key=lambda row: (sign * float(row.measure), -float(row.score or 0)))
  has_references = any(row.measure for row in rows)
  shown = (judged if has_references else rows)[:_EXAMPLES]
  yield markup.Tag('h3', 'Worst examples' if has_references else 'Examples')
  if not shown:
    yield markup.Tag('p', 'Every answer is right.')
    return
  cells: list[list[str | float]] = [
    [
      *(x[:_LONGEST_TEXT] for x in (row.text, row.reference, row.prediction)),
      *(float(x) if x else '' for x in (row.score, row.measure)),
      os.path.basename(row.place),
    ]
    for row in shown
  ]
  yield markup.Table([*header[:5], header.place], cells)


def _Attention(table: _Rows) -> Iterator[str]:
  (_, *columns), *rows = (row[: _MOST_TOKENS + 1] for row in table[: _MOST_TOKENS + 1])
  yield markup.Tag('h3', 'Attention')
  yield markup.Tag(
    'p',
    'Each row is a token of one reference, and each column a token of its source. The '
    "weights are the last layer's, averaged over its heads.",
  )
  yield markup.Matrix([row[0] for row in rows], columns, [list(map(float, x[1:])) for x in rows])
