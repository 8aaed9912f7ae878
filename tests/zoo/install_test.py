"""The project as users get it: installed outside the checkout."""

import os
import pathlib
import re
import subprocess
import sys
import sysconfig

import pytest
import tensorflow as tf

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


def _Install(tmp_path, route):
  """Makes `tmp_path`/venv, and returns the environment in which its commands come first."""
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

  environment = {name: value for name, value in os.environ.items() if name != 'PYTHONPATH'}
  return environment | {'PATH': f'{tmp_path}/venv/bin:{os.environ["PATH"]}'}


@pytest.mark.parametrize('route', ['wheel', 'git'])
def test_an_install_trains_beside_a_users_own_core_and_tasks(tmp_path, route):
  environment = _Install(tmp_path, route)
  (packages,) = tmp_path.glob('venv/lib/*/site-packages')
  project = tmp_path / 'project'
  (project / 'core').mkdir(parents=True)
  (project / 'core/sizes.py').write_text('WIDTH = 16\n')
  (project / 'tasks.py').write_text(OWN_MODEL)
  for key in ('mt.demo.Dates', 'tasks.Mine'):
    flags = f'--model={key}', '--model_params_override=train.max_steps:3;Dev.corpus.size:8'
    assert 'exact_match' in _Run(
      tmp_path / 'venv/bin/zoo-trainer', *flags, cwd=project, env=environment
    )
  assert (packages / 'zoo/core/base_layer.py').exists() and not (packages / 'core').exists()


def test_the_manuals_own_family_trains_resumes_predicts_and_exports_from_a_wheel(tmp_path):
  environment, project = _Install(tmp_path, 'wheel'), tmp_path / 'project'
  page = (ROOT / 'docs/families.md').read_text()
  project.mkdir()
  (project / 'strokes.py').write_text(re.search(r'```python\n(.*?)```', page, re.DOTALL)[1])
  _, trained, predicted, exported = (
    _Run('bash', '-c', f'{command} 2>&1', cwd=project, env=environment)
    for command in re.search(r'```sh\n(.*?)```', page, re.DOTALL)[1].splitlines()
  )
  assert 'Resuming from step 100' in trained
  assert float(re.search(r'^accuracy: (.*)', trained, re.MULTILINE)[1]) > 0.95
  assert predicted.splitlines()[-1].startswith('zigzag\t') and 'Wrote export' in exported
  serve = tf.saved_model.load(str(project / 'export')).signatures['serving_default']
  line = tf.tile(tf.linspace(0.0, 1.0, 11)[None, :, None], [1, 1, 2])
  assert serve(points=line, points_paddings=tf.zeros([1, 11]))['label'].numpy() == [b'line']
