"""A resume cuts the log of metrics back to its checkpoint's step."""

import pytest

from zoo.core.runners import journal


@pytest.mark.parametrize('num_metrics', [1, 10_000])
@pytest.mark.parametrize(('step', 'kept'), [(0, []), (15, [10]), (99, [10, 20])])
def test_rewinding_keeps_the_whole_rows_up_to_a_step(tmp_path, num_metrics, step, kept):
  path = tmp_path / 'metrics.jsonl'
  log = journal.MetricsFile(path)
  for each in (10, 20):
    log.Write({'step': each} | {f'metric_{i}': 0.5 for i in range(num_metrics)})
  path.write_text(path.read_text() + '{"step": 3')
  last = log.Rewind(step)
  assert [row['step'] for row in log.Rows()] == kept
  assert last == (log.Rows()[-1] if kept else {})
  assert log.Rewind(step) == last
