"""What a user sees while waiting."""

import contextlib
import logging
import threading

from zoo.core.runners import reporting
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run_state import RunState
from zoo.core.system import progress


def test_the_progress_line_shows_weighted_means_of_the_last_fifty_steps(tmp_path, caplog):
  caplog.set_level(logging.INFO, 'zoo')
  sums = [[900.0, 1.0]] * 10 + [[2.0, 1.0], [18.0, 3.0]] * 25
  with contextlib.closing(reporting.Reporter(Logdir(tmp_path), RunState())) as reporter:
    for step, pair in enumerate(sums, 1):
      reporter.Show(RunState(step=step), step / len(sums), {'loss': pair}, waited=0)
  assert caplog.messages[-1].startswith('step 60  loss 5.000')


def test_only_slow_work_says_what_it_is_doing(caplog, monkeypatch):
  caplog.set_level(logging.INFO, 'zoo')
  with progress.Doing('Adding'):
    pass
  monkeypatch.setattr(progress, '_SECONDS_OF_SILENCE', 0)
  with progress.Doing('Waiting'):
    for thread in threading.enumerate():
      if isinstance(thread, threading.Timer):
        thread.join()
  assert caplog.messages == ['Waiting...']
