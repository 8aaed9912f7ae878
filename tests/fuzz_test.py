"""Each parser, given a damaged file, gives a result or our own error.

The damage is seeded. `ZOO_FUZZ_CASES=100000 pytest tests/fuzz_test.py` tries more of it.
"""

import contextlib
import functools
import json
import os
import random
import struct

import numpy as np
import pytest

from zoo.core import data, errors, hyperparams, layers
from zoo.core.checkpoints import bundle
from zoo.core.config import json_form, overrides
from zoo.core.importing import gin
from zoo.core.runners.run_state import RunState
from zoo.core.runners.studies import sweep
from zoo.tasks.image import idx

CASES = int(os.environ.get('ZOO_FUZZ_CASES', '300'))
WORDS = rb"""[ ] { } ( ) " ' \ : ; , . * % @ # = - / 0 -1 1e999 nan null None true [] {} "" [0] [9]
[99999999999] cls type/os/sep"""
SPLINTERS = [*WORDS.split(), b'\n', b'\r', b'\0', b'\xff', b'[' * 3000, b'9' * 5000, b'-' * 9000]


def _Damaged(content, rng):
  for _ in range(rng.randint(1, 3)):
    start, other = (rng.randint(0, len(content)) for _ in range(2))
    new = rng.choice(
      [b'', rng.randbytes(1), content[other : other + 20], *rng.sample(SPLINTERS, 3)]
    )
    content = content[:start] + new + content[start + rng.choice([0, 0, 1, 2, 9]) :]
  return content


def _DamagedJson(value, rng):
  """Still JSON, which damage to the bytes seldom is."""
  keys = list(value) if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
  if not keys or rng.random() < 0.1:
    return rng.choice([None, -1, 0.5, True, 'x', 'type/os/sep', [], [[]], {}, {'params': {}}])
  copy, key = value.copy(), rng.choice(keys)
  copy[key] = _DamagedJson(value[key], rng)
  return copy


def _Params():
  return layers.FeedForwardNet.Params().Set(name='a "b"', hidden_layer_dims=[3, 4])


def _ParamsText(path):
  with contextlib.suppress(UnicodeDecodeError):
    _Params().FromText(path.read_text())


def _Overrides(path):
  root = hyperparams.Params()
  root.Define('task', _Params(), '')
  for each in overrides.ParseFile(str(path)):
    overrides.Apply(root, each.key, each)


def _Gin(path):
  config = gin.Config(path)
  return list(map(config.Value, config.bindings))


def _Vocabulary(cls, path):
  tokenizer = cls.Params().Set(path=str(path)).Instantiate()
  return tokenizer.Decode(tokenizer.Encode(['a b'])[0])


PARSERS = {
  'params_text': (_ParamsText, _Params().ToText().encode()),
  'overrides': (
    _Overrides,
    b"task.dropout:DropoutLayer;*keep_prob:0.5\ntask.hidden_layer_dims[1]:7;task.name:'a;b'\n"
    b'task.fprop_dtype:bfloat16;task.activation:["RELU", "NONE"];task.has_bias:True',
  ),
  'sweep': (
    lambda path: sweep.Trials([path.read_text(errors='replace')]),
    b'a.b:[1, 2.5];*c:[RELU,"x;y"]',
  ),
  'gin': (
    _Gin,
    b"import a\nd = 8\ne = [%d, %d]\ns/f.x = \\\n  {'k': (%e, @g.h())}  # c\nf.y = 'z'",
  ),
  'vocabulary': (functools.partial(_Vocabulary, data.VocabularyFile), b'<s> 3\na 2\nb@@ 1\n'),
  'characters': (functools.partial(_Vocabulary, data.Characters), b'"a"\n"\\n"\nb\n"\\u00e9"\n'),
  'idx': (lambda path: list(idx.Read(path)), struct.pack('>4I', 0x803, 2, 2, 3) + bytes(12)),
}


@pytest.mark.parametrize('name', PARSERS)
def test_damaged_bytes(name, tmp_path):
  (parse, content), path, rng = PARSERS[name], tmp_path / 'file', random.Random(0)
  path.write_bytes(content)
  parse(path)
  refused = 0
  for _ in range(CASES):
    path.write_bytes(_Damaged(content, rng))
    try:
      parse(path)
    except errors.UserError:
      refused += 1
  assert 0 < refused < CASES


def test_damaged_params_json():
  saved, rng, refused = json_form.ToJson(_Params()), random.Random(0), 0
  for _ in range(CASES):
    try:
      json_form.FromJson(_DamagedJson(saved, rng))
    except errors.UserError:
      refused += 1
  assert 0 < refused < CASES


def test_a_damaged_checkpoint_index_is_refused_or_changes_nothing(tmp_path):
  prefix, index, rng = tmp_path / 'c', tmp_path / 'c.index', random.Random(0)
  state = json.loads(json.dumps(RunState().ToJson()))
  bundle.Write(prefix, 3, {'w': np.arange(4.0)}, state)
  content = index.read_bytes()
  for _ in range(CASES):
    index.write_bytes(_Damaged(content, rng))
    with contextlib.suppress(errors.UserError):
      reader = bundle.Reader(prefix).Verified()
      assert (reader.step, reader.state, reader.Get('w').tolist()) == (3, state, [0, 1, 2, 3])
