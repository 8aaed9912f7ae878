"""The manual's examples run, and its generated pages are up to date."""

import importlib
import pathlib
import re
import shlex

import pytest

from tests import reference
from zoo import model_registry, trainer
from zoo.core import base_model_params, test_utils

ROOT = pathlib.Path(__file__).parents[1]
DOCS = ROOT / 'docs'
pytestmark = pytest.mark.skipif(not DOCS.exists(), reason='The manual is not beside the tests.')


def _Blocks(page, language):
  return re.findall(rf'```{language}\n(.*?)```', page.read_text(), re.DOTALL)


def _Commands(page):
  """The flags of each use of the trainer."""
  for block in _Blocks(page, 'sh'):
    for found in re.findall(r'zoo-trainer ((?:"[^"]*"|\'[^\']*\'|\\\n|[^\n<>|&#])*)', block):
      yield shlex.split(found.replace('\\\n', ' '))


@pytest.fixture
def run_examples(tmp_path, monkeypatch):
  """Imports each Python block of a page as a module, and returns those."""
  monkeypatch.chdir(tmp_path)
  monkeypatch.syspath_prepend(tmp_path)
  monkeypatch.setattr(model_registry, '_CLASSES', model_registry.GetAllRegisteredClasses())

  def Run(page):
    modules = []
    for i, block in enumerate(_Blocks(DOCS / f'{page}.md', 'python')):
      saved_as = re.match(r'# (\w+)\.py\n', block)
      name = saved_as[1] if saved_as else f'example_{page}_{i}'
      (tmp_path / f'{name}.py').write_text(block)
      importlib.invalidate_caches()
      modules.append(importlib.import_module(name))
    assert modules
    return modules

  return Run


@pytest.mark.parametrize(
  'page',
  ['families', 'layers', 'models', 'testing', pytest.param('multitask', marks=pytest.mark.slow)],
)
def test_the_examples_run(page, run_examples):
  for module in run_examples(page):
    for cls in vars(module).values():
      if isinstance(cls, type) and issubclass(cls, base_model_params.SingleTaskModelParams):
        assert test_utils.CheckModel(cls)['loss'] > 0


@pytest.mark.slow
def test_the_tutorial_runs_as_it_is_written(run_examples, run_trainer):
  run_examples('tutorial')[0].test_it_is_a_sound_layer()
  pathlib.Path('dates.txt').write_text('March 3rd, 1999\n')
  printed = [run_trainer(*flags).out for flags in _Commands(DOCS / 'tutorial.md')]
  assert '1999-03-03\n' in printed


@pytest.mark.slow
def test_optuna_drives_the_python_call(run_examples):
  (example,) = run_examples('sweeps')
  assert len({trial.value for trial in example.study.trials}) == 3


@pytest.mark.slow
def test_a_pretrained_encoder_trains_in_keras_and_loads_again(run_examples):
  _, loaded = run_examples('keras')
  assert loaded.probabilities.argmax() == 0


def test_every_command_names_real_flags_and_models():
  commands = [x for page in [ROOT / 'README.md', *DOCS.glob('*.md')] for x in _Commands(page)]
  assert len(commands) > 20
  for flags in commands:
    trainer.FLAGS.unparse_flags()
    trainer._OWN(trainer.FLAGS(['zoo-trainer', *flags], known_only=True))
    if re.match(r'(mt|t5|bart|bert|lm|image|asr)\.', trainer.FLAGS.model or ''):
      model_registry.GetClass(trainer.FLAGS.model)


@pytest.mark.slow
def test_the_catalog_is_up_to_date():
  catalog = importlib.import_module('benchmarks.catalog')
  test_utils.CompareToGoldenText(catalog.PAGE, catalog.Page())


def test_the_reference_is_up_to_date():
  pages = reference.Pages()
  for path, text in pages.items():
    test_utils.CompareToGoldenText(DOCS / path, text)
  assert {f'reference/{page.name}' for page in DOCS.glob('reference/*')} <= pages.keys()
