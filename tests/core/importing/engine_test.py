"""Rules and the engine, on a layout of a user's own."""

import numpy as np
import pytest
import safetensors.numpy

from zoo import pretrained
from zoo.core import errors, layers
from zoo.core.importing.rules import Backwards
from zoo.pretrained import Rule

RNG = np.random.default_rng(0)
TENSORS = {
  name: RNG.normal(size=shape).astype(np.float32)
  for name, shape in {
    'in.weight': (4, 3),
    'in.bias': 4,
    'out.weight': (2, 4),
    'out.bias': 2,
  }.items()
}
RULES = [
  Rule('fc[0].w', 'in.weight', 'out inp -> inp out'),
  Rule('fc[0].b', 'in.bias'),
  Rule('fc[1].w', 'out.weight', 'out inp -> inp out'),
  Rule('fc[1].b', 'out.bias'),
]


def Load(folder, tensors, rules, **options):
  safetensors.numpy.save_file(tensors, folder / 'model.safetensors')
  layout = pretrained.Layout(pretrained.Safetensors(pretrained.Source(folder)), rules, **options)
  p = layers.FeedForwardNet.Params().Set(
    name='net', input_dim=3, hidden_layer_dims=[4, 2], activation=['RELU', 'NONE']
  )
  return pretrained.Instantiate(p, lambda outline: layout, 'mine', seed=0)


def test_a_layer_computes_what_its_source_did(tmp_path):
  net, report = Load(tmp_path, TENSORS | {'step': np.ones(1)}, RULES, ignored=['step'])
  x = RNG.normal(size=[5, 3]).astype(np.float32)
  hidden = np.maximum(x @ TENSORS['in.weight'].T + TENSORS['in.bias'], 0)
  expected = hidden @ TENSORS['out.weight'].T + TENSORS['out.bias']
  np.testing.assert_allclose(net(x), expected, atol=1e-5)
  lines = str(report).splitlines()
  assert lines[0] == '4 variables mapped, 0 left fresh, 1 tensors ignored.'
  assert {'mapped   fc[0].w <- in.weight', 'ignored  step'} < set(lines)


def test_a_new_head_is_initialized_and_reported(tmp_path):
  net, report = Load(tmp_path, TENSORS, RULES[:2], ignored=['out.*'], fresh=[r'fc\[1\]'])
  assert (report.fresh, report.ignored) == (['fc[1].b', 'fc[1].w'], ['out.bias', 'out.weight'])
  assert np.std(net.vars.fc[1].w) > 0


def test_every_problem_is_in_one_error(tmp_path):
  rules = [
    Rule('fc[0].w', 'in.weight'),
    Rule('fc[0].b', 'in.bias'),
    Rule('fc[0].b', 'in.bias', 'no pattern'),
    Rule('fc[1].w', 'out.kernel'),
    Rule('fc[2].b', 'out.bias'),
  ]
  with pytest.raises(errors.BadValueError) as caught:
    Load(tmp_path, TENSORS, rules)
  assert str(caught.value).split('\n  ') == [
    'Cannot load mine:',
    'in.weight (4, 3) does not fit fc[0].w (3, 4)',
    'in.bias (4,) does not fit fc[0].b (4,)',
    'out.kernel is missing; it should fill fc[1].w',
    'fc[2].b has a rule but is not a variable of the model',
    'fc[0].b has 2 rules',
    'fc[1].b has no rule to fill it',
    'out.weight is not used by any rule',
  ]


def test_quantized_weights_are_not_cast(tmp_path):
  with pytest.raises(errors.NotSupportedError, match='in.bias holds int8'):
    Load(tmp_path, TENSORS | {'in.bias': np.ones(4, np.int8)}, RULES)


def test_rules_join_and_split_tensors_and_run_backwards():
  left, right, fused = (RNG.normal(size=shape) for shape in ([4, 3], [4, 3], [3, 12]))
  join = Rule('joined', ['left', 'right'], 'g f d -> d (g f)')
  split = [Rule(name, 'fused', 'd (k n h) -> k d n h', part=i) for i, name in enumerate('qkv')]
  values = {rule.target: rule.Forward([fused], (3, 2, 2)) for rule in split}
  values['joined'] = join.Forward([left, right], (3, 8))
  np.testing.assert_array_equal(values['joined'], np.hstack([left.T, right.T]))
  np.testing.assert_array_equal(values['k'], fused[:, 4:8].reshape(3, 2, 2))
  np.testing.assert_equal(
    Backwards([join, *reversed(split)], values.get), {'left': left, 'right': right, 'fused': fused}
  )
