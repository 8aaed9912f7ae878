"""The bounds of the dependencies, and the lock file that must keep within them."""

import importlib.metadata
import os
import pathlib
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = pathlib.Path(__file__).parents[2]
LOCK = ROOT / 'requirements_lock.txt'
pytestmark = pytest.mark.skipif(not LOCK.exists(), reason='The lock is not beside the tests.')


def _Declared():
  project = tomllib.loads((ROOT / 'pyproject.toml').read_text())['project']
  lists = [project['dependencies'], *project['optional-dependencies'].values()]
  return {canonicalize_name(x.name): x.specifier for each in lists for x in map(Requirement, each)}


def _Locked(python):
  machine = {'python_version': python, 'python_full_version': f'{python}.0'}
  return {
    canonicalize_name(each.name): next(iter(each.specifier)).version
    for each in map(Requirement, LOCK.read_text().splitlines())
    if each.marker is None or each.marker.evaluate(machine)
  }


@pytest.mark.parametrize(
  ('name', 'unfit', 'least'), [('jinja2', '3.1.5', '3.1.6'), ('ctranslate2', '4.8.0', '4.8.5')]
)
def test_a_version_that_is_known_to_be_unfit_is_ruled_out(name, unfit, least):
  assert list(_Declared()[name].filter([unfit, least])) == [least]


@pytest.mark.parametrize('python', ['3.11', '3.12', '3.13', '3.14'])
def test_the_lock_has_each_dependency_within_its_bounds(python):
  locked = _Locked(python)
  assert [name for name, bounds in _Declared().items() if locked[name] not in bounds] == []


def test_the_lock_has_the_h5py_that_tensorflow_needs_on_each_python():
  """Its wheels differ in this, and a resolver reads only one. Put the two lines back by hand."""
  assert _Locked('3.13')['h5py'].startswith('3.14.')
  assert _Locked('3.14')['h5py'].startswith('3.15.')


def test_cuda_has_a_lock_of_its_own_that_suits_tensorflow():
  pins = map(Requirement, (ROOT / 'requirements_gpu_lock.txt').read_text().splitlines())
  locked = {each.name: next(iter(each.specifier)).version for each in pins}
  needed = [
    x for x in map(Requirement, importlib.metadata.requires('tensorflow')) if 'nvidia' in x.name
  ]
  assert [each.name for each in needed if locked[each.name] not in each.specifier] == []
  assert 'nvidia' not in LOCK.read_text()


@pytest.mark.parametrize('has_driver', [False, True])
def test_run_installs_cuda_only_beside_a_driver(tmp_path, has_driver):
  for name in ('pyproject.toml', 'requirements_lock.txt', 'requirements_gpu_lock.txt'):
    shutil.copy(ROOT / name, tmp_path)
  script = (ROOT / 'run').read_text()
  for path in ('/proc/driver/nvidia/version', '/usr/lib/wsl/lib/libcuda.so.1'):
    script = script.replace(path, str(tmp_path / ('run' if has_driver else 'absent')))
  (tmp_path / 'run').write_text(script)
  (installer := tmp_path / 'bazel/make_environment.sh').parent.mkdir()
  installer.write_text('#!/bin/sh\nmkdir "$1"; echo "$@"\n')
  installer.chmod(0o755)
  command, environment = ['bash', tmp_path / 'run', 'true'], {'PATH': os.environ['PATH']}
  done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
  assert ('requirements_gpu_lock.txt' in done.stderr) == has_driver
