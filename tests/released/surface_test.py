"""Every call that a release allowed still works.

Each `surface_<commit>.txt` is a copy of `tests/surface.txt` as it was released. No tool writes it.
"""

import inspect
import pathlib
import pkgutil
import re

import pytest

from tests import surface
from zoo import model_registry, trainer

RELEASES = sorted(pathlib.Path(__file__).parent.glob('surface_*.txt'))
# Released defaults that gave wrong results, and what they are now.
CORRECTED = {'zoo.core.codec_task.CodecTask param train.split_across_cores = True': 'False'}


def _Find(name):
  owner, _, member = name.rpartition('.')
  return getattr(pkgutil.resolve_name(owner), member)


def _Parameters(signature):
  """The (name, kind, default as text) of each parameter of a signature in the record."""
  kinds, kind, found = inspect.Parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD, []
  for part in filter(None, re.split(r', (?=\*|\w+(?:=|,|$))', signature[1:-1])):
    name, _, default = part.partition('=')
    if name.startswith('**'):
      found.append((name[2:], kinds.VAR_KEYWORD, ''))
    elif name.startswith('*'):
      found += [(name[1:], kinds.VAR_POSITIONAL, '')] if name[1:] else []
      kind = kinds.KEYWORD_ONLY
    else:
      found.append((name, kind, default))
  return found


def RequireAllowsEveryCall(released, now):
  old, new = _Parameters(released), _Parameters(now)
  kinds = inspect.Parameter
  for position, (name, kind, default) in enumerate(old):
    if kind in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD):
      assert kind in [each[1] for each in new], f'it no longer takes *{name}'
      continue
    (twin,) = [each for each in new if each[0] == name] or [None]
    assert twin, f'it no longer takes {name}'
    assert default in ('', twin[2]), f'the default of {name} has changed'
    if kind is kinds.POSITIONAL_OR_KEYWORD:
      assert new[position][:2] == (name, kind), f'{name} has moved'
  for name, kind, default in new:
    is_optional = default or kind in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD)
    assert is_optional or name in [each[0] for each in old], f'it now needs {name}'


def _RequireKept(line):
  if match := re.fullmatch(r'--(\w+)=(.*)', line):
    assert str(trainer.FLAGS[match[1]].default) == match[2]
  elif match := re.fullmatch(r'--(\w+) takes (.*)', line):
    assert match[2] in trainer.FLAGS[match[1]].parser.enum_values
  elif match := re.fullmatch(r'model (\S+): (.*)', line):
    assert set(match[2].split()) <= set(dir(model_registry.GetClass(match[1])))
  elif match := re.fullmatch(r'(\S+) param (\S+) = (.*)', line):
    defaults = {key: default for key, default, _ in surface.Params(_Find(match[1]).Params())}
    assert defaults[match[2]] == CORRECTED.get(line, match[3])
  elif match := re.fullmatch(r'(\S+) needs (.*)', line):
    needed = getattr(_Find(match[1]), '__abstractmethods__', ())
    assert set(needed) <= set(re.findall(r'\w+', match[2])), 'a released subclass lacks a method'
  elif match := re.fullmatch(r'([\w.]+): (.*)', line):
    bases = {each.__name__ for each in _Find(match[1]).__mro__}
    assert set(match[2].split(', ')) <= bases
  elif match := re.fullmatch(r'([\w.]+)(\(.*\))', line):
    RequireAllowsEveryCall(match[2], surface.Signature(_Find(match[1])))
  else:
    _Find(line)


@pytest.mark.parametrize('release', RELEASES, ids=lambda path: path.stem)
def test_all_that_was_released_is_kept(release):
  broken = []
  for line in release.read_text().splitlines():
    try:
      _RequireKept(line)
    except (AssertionError, AttributeError, ImportError, LookupError) as error:
      broken.append(f'{line}: {error!s:.100}')
  assert broken == []


@pytest.mark.parametrize(
  'now', ['(a, b=1, *, c=2, d=3)', '(a, b=1, c=2)', '(a=0, b=1, *args, c=2, **more)']
)
def test_a_wider_signature_is_no_break(now):
  RequireAllowsEveryCall('(a, b=1, *, c=2)', now)


@pytest.mark.parametrize(
  'now',
  ['(a, b=1)', '(x, b=1, *, c=2)', '(a, b=2, *, c=2)', '(a, *, b=1, c=2)', '(a, b=1, *, c=2, d)'],
)
def test_a_narrower_signature_is_a_break(now):
  with pytest.raises(AssertionError):
    RequireAllowsEveryCall('(a, b=1, *, c=2)', now)
