"""The bounds of the dependencies, and the lock file that must keep within them."""

import pathlib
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
