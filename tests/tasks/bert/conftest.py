"""Small models in other programs' formats, and a way to run the command line."""

import pytest

from tests.tasks.bert import sources
from zoo import trainer


@pytest.fixture
def folder(tmp_path):
  """Makes a Hugging Face folder, and returns it with its tensors."""

  def Make(*args, **kwargs):
    path = tmp_path / 'source'
    return path, sources.WriteHuggingFace(path, *args, **kwargs)

  return Make


@pytest.fixture
def cli(tmp_path, capsys):
  """Runs the trainer with one logdir. Returns the status, standard output and standard error."""

  def Run(*flags, lines=None):
    if lines is not None:
      (tmp_path / 'input').write_text(''.join(f'{line}\n' for line in lines), encoding='utf-8')
      flags = (*flags, f'--input={tmp_path / "input"}')
    status = trainer.Main([f'--logdir={tmp_path / "run"}', *flags])
    return status, *capsys.readouterr()

  return Run
