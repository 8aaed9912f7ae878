import pytest

from zoo.core import errors
from zoo.core.importing import gin

TEXT = """from __gin__ import dynamic_registration
import a.b as c

# Macros: ( ' unbalanced in a comment
size = 8  # (
alias = %size
sizes/macro.value = [%alias, 2 ]

some.module.Layer.size = %alias
decoder/Layer.size = 16
Layer.text = 'a # b ( %c @d'
Layer.sizes = %sizes
Layer.parts = \\
    [@some.module.First,  # a comment
     @scope/Second()]
run.lengths = {'inputs': 512,
  "targets": None}
"""


def Config(tmp_path, content):
  (tmp_path / 'a.gin').write_bytes(content.encode())
  return gin.Config(tmp_path / 'a.gin')


@pytest.mark.parametrize('text', [TEXT, '\ufeff' + TEXT.replace('\n', '\r\n').rstrip()])
def test_values_macros_scopes_and_references(tmp_path, text):
  config = Config(tmp_path, text)
  assert [config.Get('Layer', 'size', scope) for scope in ('', 'encoder', 'decoder')] == [8, 8, 16]
  assert config.Get('Layer', 'text') == 'a # b ( %c @d'
  assert config.Get('Layer', 'sizes') == [8, 2]
  assert config.Get('Layer', 'parts') == ['@First', '@Second']
  assert config.Get('run', 'lengths') == {'inputs': 512, 'targets': None}
  assert config.Get('Layer', 'absent', default=3) == 3


@pytest.mark.parametrize(
  'text, message',
  [
    ('A.b = %nowhere', 'the macro %nowhere is not defined'),
    ('x = %y\ny = %x\nA.b = %x', 'not a plain value'),
    ('A.b = len("code")', 'not a plain value'),
    ('A.b = [1,\n2', 'not a plain value'),
    ("A.b = 1\ninclude 'other.gin'", 'line 2, is not of the form'),
  ],
)
def test_bad_files(tmp_path, text, message):
  with pytest.raises(errors.BadValueError, match=message):
    Config(tmp_path, text).Get('A', 'b')


def test_a_value_too_deep_for_pythons_parser(tmp_path):
  with pytest.raises(errors.BadValueError, match='not a plain value'):
    Config(tmp_path, 'A.b = ' + '-' * 9000 + '1').Get('A', 'b')
