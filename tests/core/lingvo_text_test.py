"""`Params` and `NestedMap` against the text and the errors that Lingvo recorded."""

import collections
import dataclasses
import enum
import json

import numpy as np
import pytest
import tensorflow as tf

from zoo.core import hyperparams
from zoo.core.nested_map import NestedMap

Color = enum.Enum('Color', {'RED': 1, 'BLUE': 2})
Point = collections.namedtuple('Point', 'x y')
Box = dataclasses.make_dataclass('Box', ['w', 'tag'])


def P(**fields):
  p = hyperparams.Params()
  for name, value in fields.items():
    p.Define(name, value, '')
  return p


def Visited(p):
  keys = []
  p.Visit(lambda key, _: keys.append(key))
  return keys


_NAMES = {'collections': collections, 'tf': tf, 'np': np, 'NestedMap': NestedMap}


def _Eval(expression):
  return eval(expression, globals() | _NAMES)


def _Outcome(fn, expected):
  try:
    return {'result': fn()}
  except Exception as error:
    kinds = [kind.__name__ for kind in type(error).__mro__]
    return {'error': expected['error'] if expected.get('error') in kinds else kinds[0]}


def _Read(kind, value):
  return {'result': {'type': kind, 'to_text': f'x : {value}\n'}}


# Where Lingvo misreads, drops or refuses a value, and the porting page says that we differ.
_FROM_TEXT = {
  ('False', 'x:0'): _Read('bool', 'False'),
  ('False', 'x:no'): _Read('bool', 'False'),
  ("'a'", "x:'unterminated"): {'error': 'ValueError'},
  ('None', 'x:3'): _Read('int', '3'),
  ('None', "x:'s'"): _Read('str', "'s'"),
  ('None', 'x:None'): _Read('NoneType', 'NoneType'),
  ('None', 'x:/a/b'): _Read('str', "'/a/b'"),
}
_READS_BACK = ('[]', "[('n', P(a=1)), ('m', P(a=2))]", 'NestedMap(a=1)')


@pytest.fixture
def recorded(shared):
  return json.loads((shared / 'reference/lingvo/params_text.json').read_text())


def test_to_text(recorded):
  for case in recorded['to_text']:
    if case['value'] == '[]':
      case |= {'to_text': 'x : []\n', 'to_text_with_types': 'x : []\n\n\nx : list\n'}
    p = P(x=_Eval(case['value']))
    assert (p.ToText(), p.ToTextWithTypes()) == (case['to_text'], case['to_text_with_types'])
    want = (
      {'result': case['to_text']} if case['value'] in _READS_BACK else case['text_after_from_text']
    )
    assert _Outcome(lambda p=p: p.FromText(p.ToText()).ToText(), want) == want, case


def test_from_text(recorded):
  for case in recorded['from_text']:
    value, text = case.pop('value'), case.pop('text')
    want = _FROM_TEXT.get((value, text), case)

    def Read(value=value, text=text):
      p = P(x=_Eval(value)).FromText(text)
      return {'type': type(p.x).__name__, 'to_text': p.ToText()}

    assert _Outcome(Read, want) == want, (value, text)


def test_expressions(recorded):
  for case in recorded['expressions']:
    expression = case.pop('expression')
    assert _Outcome(lambda e=expression: repr(_Eval(e)), case) == case, expression
