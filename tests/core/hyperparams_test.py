import contextlib
import inspect
import json
import pathlib

import attrs
import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

from zoo.core import (
  base_layer,
  batch_major_attention,
  data,
  errors,
  hyperparams,
  learner,
  optimizer,
)
from zoo.core.config import json_form, overrides, tree


def _Params(fields):
  p = hyperparams.Params()
  for name, value in fields.items():
    p.Define(name, value, '')
  return p


_NAMES = st.from_regex(r'[a-z]{1,4}_', fullmatch=True)
# Lingvo reads a string in brackets back as a list, and the word NoneType in a list as None.
_STRINGS = st.text().filter(lambda text: not text.startswith('[') and text != 'NoneType')
_SCALARS = st.booleans() | st.integers() | st.floats(allow_nan=False) | _STRINGS | st.none()
_VALUES = (
  _SCALARS
  | st.sampled_from([tf.float16, tf.int32])
  | st.lists(_SCALARS, max_size=3)
  | st.tuples(_SCALARS, _SCALARS)
  | st.dictionaries(_NAMES, _SCALARS, max_size=3)
)
_TREES = st.recursive(
  st.dictionaries(_NAMES, _VALUES, min_size=1, max_size=4).map(_Params),
  lambda inner: st.dictionaries(
    _NAMES, inner | st.lists(inner, min_size=1, max_size=2) | _VALUES, min_size=1, max_size=3
  ).map(_Params),
  max_leaves=5,
)


def _Blank(p):
  """The same shape and types, with other values."""
  twin = p.Copy()
  for _, node in list(tree.Subtrees(twin)):
    for name, value in node.IterParams():
      if isinstance(value, tf.DType):
        node.Set(**{name: tf.float32})
      elif not list(tree.Subtrees(value)):
        node.Set(**{name: type(value)()})
  return twin


@hypothesis.given(_TREES)
def test_text_round_trip(p):
  assert _Blank(p).FromText(p.ToText()) == p


@hypothesis.given(_TREES)
def test_json_round_trip(p):
  assert json_form.FromJson(json.loads(json.dumps(json_form.ToJson(p), allow_nan=False))) == p


@hypothesis.given(st.text(alphabet='ab.:;[]{}()\'"\\\n 0-e#,/*', max_size=30))
@hypothesis.settings(max_examples=400)
def test_any_text_gives_a_result_or_our_own_error(text):
  p = _Params({'a': [1], 'b': _Params({'a': 'x', 'b': None})})
  with contextlib.suppress(errors.UserError):
    for each in overrides.Parse(text):
      overrides.Apply(p, each.key, each)
  assert p.GetKeys() == ['a', 'b']


def _Stack():
  return batch_major_attention.StackedTransformerLayers.Params().Set(
    name='s', num_layers=1, mdl_dim=8, hidden_dim=8, num_atten_heads=2
  )


def _Overridden(p, text):
  for each in overrides.Parse(text, '--flag'):
    overrides.Apply(p, each.key, each)
  return p


def test_text_rebuilds_swapped_templates_under_their_public_names():
  p = _Stack().Set(
    logit_bias_tpl=batch_major_attention.RelativePositionBias.Params().Set(num_buckets=8)
  )
  assert 'layernorm_tpl.cls : type/zoo.core.layers/LayerNorm\n' in p.ToText()
  assert p.cls.Params().FromText(p.ToText()) == p


def test_text_with_types_fills_a_value_that_is_none():
  assert _Params({'a': None}).FromTextWithTypes(_Params({'a': '3'}).ToTextWithTypes()).a == '3'


def test_text_evaluates_and_imports_nothing(tmp_path, monkeypatch):
  (tmp_path / 'planted.py').write_text('raise SystemExit')
  monkeypatch.syspath_prepend(tmp_path)
  for text in ('a:[print(1)]', 'b:type/planted/X'):
    with pytest.raises(ValueError, match='literal|Import planted'):
      _Params({'a': [], 'b': None}).FromText(text)


def test_assignment_is_by_reference_and_copies_are_deep():
  inner, tensor = _Params({'x': [1]}), tf.zeros([1])
  p = _Params({'a': None, 't': tensor}).Set(a=inner)
  twin = p.Copy()
  inner.x.append(2)
  assert (p.Get('a.x'), twin.a.x) == ([1, 2], [1])
  assert twin.t is tensor


def test_a_validator_names_the_path_and_the_line_that_set_the_value():
  p = _Stack()
  p.transformer_layer_params_tpl.tr_fflayer_tpl.activation = 'RELOO'
  line = inspect.currentframe().f_lineno - 1
  with pytest.raises(
    ValueError,
    match=rf'params_tpl.tr_fflayer_tpl.activation .*Did you mean RELU.*hyperparams_test.py:{line}',
  ):
    p.Instantiate()


def test_attrs_validators_work():
  class Layer(base_layer.BaseLayer):
    @classmethod
    def Params(cls):
      p = super().Params().Set(name='x')
      p.Define('dim', 0, '', validator=attrs.validators.gt(0))
      return p

  with pytest.raises(ValueError, match=r"'dim' must be > 0: -2 \(set by --flag\)"):
    _Overridden(Layer.Params(), 'dim:-2').Instantiate()


def test_an_override_that_a_parent_overwrites_names_the_param_to_set():
  p = _Overridden(_Stack(), 'transformer_layer_params_tpl.tr_atten_tpl.atten_tpl.num_heads:4')
  with pytest.raises(ValueError, match='would have no effect.*Set num_atten_heads instead'):
    p.Instantiate()


def test_an_override_swaps_a_template_and_then_sets_its_params():
  p = _Overridden(
    learner.Learner.Params(), 'optimizer:Adafactor;optimizer.beta1:0.5;bprop_variable_filter:"a;b"'
  )
  assert (p.optimizer.cls, p.optimizer.beta1, p.bprop_variable_filter) == (
    optimizer.Adafactor,
    0.5,
    'a;b',
  )


def test_a_list_of_names_needs_no_quotes():
  assert _Overridden(data.AlignedText.Params(), 'files:[a.en, {split}.de]').files == [
    'a.en',
    '{split}.de',
  ]
  with pytest.raises(errors.UserError, match='expected a Python literal'):
    _Overridden(data.Buckets.Params(), 'bucket_upper_bound:[8, l6]')


def test_a_wildcard_override_turns_every_relu_into_a_glu():
  stack = _Overridden(_Stack(), '*tr_fflayer_tpl.activation:GELU_APPROXIMATE_GLU').Instantiate()
  assert stack.vars.x_layers[0].fflayer.fflayer.fc[0].w.shape == (8, 16)


@pytest.mark.parametrize(
  ('text', 'message'),
  [
    (
      'num_atten_head:2',
      r'num_atten_head \(from --flag\) is not a param. Did you mean num_atten_heads',
    ),
    ('num_layers:2.5', 'expected a whole number'),
    ('final_layer_norm:maybe', 'expected True or False'),
    ('layernorm_tpl:LayerNrom', 'Did you mean LayerNorm'),
    ("name:'open", 'unbalanced quote'),
    ('*nothing:1', 'matches no param'),
  ],
)
def test_a_bad_override_says_why(text, message):
  with pytest.raises(errors.UserError, match=message):
    _Overridden(_Stack(), text)


def test_an_override_may_name_a_feature_that_is_left_out_but_not_turn_it_on():
  _Overridden(_Stack(), 'qdomain.default:None').Instantiate()
  with pytest.raises(errors.UserError, match='porting.md'):
    _Overridden(_Stack(), 'qdomain.default:1').Instantiate()


def test_an_override_file_may_have_a_bom_and_crlf(tmp_path):
  (tmp_path / 'f').write_bytes("\ufeffa: 1\r\n\r\n# note\r\nb : 'x'\r\n".encode())
  assert list(map(str, overrides.ParseFile(str(tmp_path / 'f')))) == ['a:1', "b:'x'"]


def test_json_keeps_enums_numpy_numbers_and_paths():
  p = _Params({'a': data.Purpose.EVAL, 'b': np.int32(3), 'c': pathlib.Path('some/file')})
  rebuilt = json_form.FromJson(json.loads(json.dumps(json_form.ToJson(p))))
  assert rebuilt == _Params({'a': data.Purpose.EVAL, 'b': 3, 'c': 'some/file'})


def test_text_sets_one_item_of_a_dict_or_of_a_list_of_named_params():
  p = _Params({'sizes': {'a': 1, 'b': 2}, 'parts': [('x', _Params({'n': 1}))]})
  p.FromText('sizes.b : 5\nparts[x].n : 7')
  assert (p.sizes, p.parts[0][1].n) == ({'a': 1, 'b': 5}, 7)
