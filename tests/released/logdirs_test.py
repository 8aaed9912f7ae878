"""A run of each family that a release wrote, with `store_logdirs.py`. Never rewrite one."""

import json
import pathlib
import shutil

import pytest

import zoo
from zoo import _runs

RUNS = [
  pytest.param(path.parent, name, id=f'{path.parent.name}-{name}')
  for path in sorted(pathlib.Path(__file__).parent.glob('format_*/recorded.json'))
  for name in json.loads(path.read_text())['runs']
]


@pytest.fixture
def recorded(folder, name, tmp_path, monkeypatch):
  """Puts the runs where their configs say that their data and sources are, and goes there."""
  record = json.loads((folder / 'recorded.json').read_text())
  copy = shutil.copytree(folder, tmp_path / 'stored')
  for config in copy.glob('*/control/params.json'):
    config.write_text(config.read_text().replace(record['folder'], str(copy)))
  monkeypatch.chdir(copy)
  return record['runs'][name]


@pytest.mark.parametrize(('folder', 'name'), RUNS)
def test_it_predicts_as_it_did(name, recorded):
  found = zoo.Predictor(name).Predict(recorded['inputs'])
  texts, scores = zip(*recorded['predictions'], strict=True)
  assert tuple(each[0].text for each in found) == texts
  assert [each[0].score for each in found] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize('by', ['logdir', pytest.param('command', marks=pytest.mark.slow)])
@pytest.mark.parametrize(('folder', 'name'), RUNS)
def test_it_resumes_as_it_did(name, recorded, by, capfd):
  longer = f'train.max_steps:{recorded["resumed_step"]}'
  if by == 'logdir':
    result = zoo.Train(logdir=name, overrides=longer)
  else:
    overrides = f'{recorded["overrides"]};{longer}'
    result = zoo.Train(recorded['model'], name, overrides=overrides, data_dir='data')
  assert result.step == recorded['resumed_step']
  assert result.scores['loss'] == pytest.approx(recorded['resumed_loss'], abs=2e-4)
  said = capfd.readouterr().err.replace('Warning: The model predicts', '')  # It is tiny.
  assert 'Resuming from step 30' in said and 'Warning' not in said
  assert said.count('Changed:') == 1


@pytest.mark.parametrize(('folder', 'name'), RUNS)
def test_it_reads_its_data_as_it_first_did(name, recorded):
  run = _runs.Find(None, name, [], None, to_train=True)
  assert run.is_legacy
