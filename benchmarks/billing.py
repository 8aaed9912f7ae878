"""Runs the trainer for a benchmark, and counts its processor time across interruptions."""

import os
import pathlib
import re
import signal
import subprocess
import sys
from collections.abc import Sequence


def Trainer(flags: Sequence[str], bill: pathlib.Path | None = None) -> dict[str, float]:
  """Runs the trainer, adds its processor seconds to `bill`, and returns the scores it prints."""
  before = os.times()
  command = [sys.executable, '-m', 'zoo.trainer', *flags]
  with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as trainer:
    for number in (signal.SIGINT, signal.SIGTERM):
      signal.signal(number, lambda *_: trainer.terminate())
    printed, _ = trainer.communicate()
  if bill:
    after = os.times()
    seconds = after.children_user + after.children_system
    with bill.open('a') as stream:
      print(seconds - before.children_user - before.children_system, file=stream)
  if trainer.returncode:
    sys.exit(trainer.returncode)
  scores = re.findall(r'^([\w/]+): (-?\d[\d.e+-]*)$', printed, re.MULTILINE)
  return {name: float(value) for name, value in scores}


def Seconds(bill: pathlib.Path) -> int:
  return round(sum(map(float, bill.read_text().split())))
