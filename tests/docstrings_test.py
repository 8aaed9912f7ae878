"""Everything public has a docstring, and it names the arguments that the code has."""

import inspect

import pytest

from tests import reference, surface


@pytest.fixture(scope='module')
def described():
  """By name, each public class, function, method and property, with its docstring."""
  found = {}
  for name, x in surface.Public().items():
    if not reference.IsOurs(x):
      continue
    found[name] = x, x.__doc__
    if inspect.isclass(x):
      for key, member in reference.Members(x).items():
        found[f'{name}.{key}'] = reference.Function(member), reference.Docstring(x, key)
  assert len(found) > 1000
  return found


def _Arguments(function):
  """`theta` means the same everywhere, so a docstring may leave it out."""
  return [x for x in inspect.signature(function).parameters if x not in ('self', 'cls', 'theta')]


def test_every_public_callable_has_a_docstring(described):
  missing = [
    name
    for name, (x, docstring) in described.items()
    if not docstring and (not name.endswith('.__init__') or _Arguments(x))
  ]
  assert not missing


def test_a_list_of_arguments_is_that_of_the_signature(described):
  for name, (x, _) in described.items():
    if listed := reference.Items(x.__doc__ or '', 'Args'):
      assert [key.lstrip('*') for key in listed if key != 'theta'] == _Arguments(x), name


def test_the_help_of_every_param_is_a_sentence():
  for (_, name), cls in surface.Configurables().items():
    for key, _, text in surface.Params(cls.Params()):
      assert text.endswith('.') and not text.startswith(('Of ', 'And ', 'Then ')), (name, key)
