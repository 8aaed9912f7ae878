"""The project as users get it: installed outside the checkout."""

import os
import pathlib
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

ROOT = pathlib.Path(__file__).parents[2]
OWN_MODEL = """
from zoo import model_registry
from zoo.mt import demo

import core.sizes


@model_registry.RegisterSingleTaskModel
class Mine(demo.Dates):
  MODEL_DIM = core.sizes.WIDTH
"""


def _Run(*command, **options):
  done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
  assert done.returncode == 0, done.stdout + done.stderr
  return done.stdout


@pytest.mark.parametrize('route', ['wheel', 'git'])
def test_an_install_trains_beside_a_users_own_core_and_tasks(tmp_path, route):
  import sysconfig

  if not (ROOT / '.git').exists():
    pytest.skip('This installs from a git checkout.')
  package = f'git+{ROOT.as_uri()}'
  if route == 'wheel':
    _Run('git', 'clone', ROOT, tmp_path / 'clone')
    _Run(sys.executable, '-m', 'build', '--outdir', tmp_path, tmp_path / 'clone')
    (package,) = tmp_path.glob('*.whl')
  _Run(sys.executable, '-m', 'venv', tmp_path / 'venv')
  _Run(tmp_path / 'venv/bin/pip', 'install', '--no-deps', package)
  # Lends it our dependencies, but not our editable install, which a .pth file would have to load.
  (packages,) = tmp_path.glob('venv/lib/*/site-packages')
  (packages / 'dependencies.pth').write_text(sysconfig.get_path('purelib'))

  project = tmp_path / 'project'
  (project / 'core').mkdir(parents=True)
  (project / 'core/sizes.py').write_text('WIDTH = 16\n')
  (project / 'tasks.py').write_text(OWN_MODEL)
  environment = {name: value for name, value in os.environ.items() if name != 'PYTHONPATH'}
  for key in ('mt.demo.Dates', 'tasks.Mine'):
    flags = f'--model={key}', '--model_params_override=train.max_steps:3;Dev.corpus.size:8'
    assert 'exact_match' in _Run(
      tmp_path / 'venv/bin/zoo-trainer', *flags, cwd=project, env=environment
    )
  assert (packages / 'zoo/core/base_layer.py').exists() and not (packages / 'core').exists()
