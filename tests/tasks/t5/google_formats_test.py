"""Mesh TensorFlow and T5X."""

import shutil

import attrs
import numpy as np
import pytest
import tensorflow as tf

from tests.tasks.t5 import checkpoints
from zoo import pretrained
from zoo.core import base_layer, errors
from zoo.core.checkpoints import bundle
from zoo.core.importing import engine
from zoo.tasks.t5 import names, recipes, rules

SOURCE, TARGET = checkpoints.Ids(40), checkpoints.Ids(30)[::-1]
BIAS = 'encoder/block_001/layer_000/SelfAttention/relative_attention_bias'
QUERY = 'encoder/block_001/layer_000/SelfAttention/q'
MESH_MODELS = ['t5_1_0_shared_bias', 't5_1_1_per_layer_bias']


def Error(task, weights):
  found = checkpoints.Logits(task, SOURCE[None], TARGET[None])[0]
  return np.abs(found - checkpoints.NumpyLogits(weights, SOURCE, TARGET)).max()


def Refusal(source):
  with pytest.raises(errors.UserError) as caught:
    pretrained.Load(source)
  return str(caught.value)


@pytest.mark.parametrize('model', MESH_MODELS)
def test_mesh_models_give_their_logits_in_every_format(shared, tmp_path, model):
  folder = shared / 'reference/mesh_tf' / model
  expected, reader = np.load(folder / 'expected.npz'), bundle.Reader(folder / 'model.ckpt-5')
  tensors, real = {name: reader.Get(name) for name in reader.shapes}, expected['targets'] > 0
  renamed = [checkpoints.WriteT5x(tmp_path / form, tensors, form) for form in ('file', 'folder')]
  first, *others = (
    checkpoints.Logits(pretrained.Load(source), expected['inputs'], expected['targets'])
    for source in (folder, *renamed)
  )
  np.testing.assert_allclose(first[real], expected['logits'][real], atol=1e-4, rtol=0)
  np.testing.assert_array_equal(others, [first, first])
  # That also vouches for the NumPy model, on which the other tests rest.
  in_numpy = checkpoints.NumpyLogits(tensors, expected['inputs'][0], expected['targets'][0])
  np.testing.assert_allclose(in_numpy[real[0]], expected['logits'][0][real[0]], atol=1e-4, rtol=0)


def test_the_released_layout_maps_completely(shared):
  p = pretrained.TaskParams(shared / 'reference/mesh_tf/released_layout')
  assert recipes.Shape.Of(p) == recipes.Version11(
    model_dim=32, hidden_dim=64, num_heads=2, num_layers=2
  )
  outline = base_layer.Outline(p)
  report = engine.Check(p.pretrained.Instantiate().LayoutFor(outline), outline, 'it')
  assert len(report.mapped) == len(outline.vars.Flatten())
  assert all(name.endswith('_slot_v') for name in report.ignored)


def test_the_t5x_sample_loads(shared):
  task = pretrained.Load(shared / 'reference/t5x/test_t5_tiny.checkpoint_0')
  assert recipes.Shape.Of(task.params) == recipes.Version11(
    model_dim=8, hidden_dim=16, num_heads=4, dim_per_head=3, num_layers=2
  )
  np.testing.assert_allclose(task.vars.model.target_emb.wm[0, :2], [-0.9889328, -0.78456724])
  assert all(name.startswith('state/') for name in task.import_report.ignored)


@pytest.mark.parametrize('shared_bias', [True, False])
@pytest.mark.parametrize('gated', [True, False])
@pytest.mark.parametrize('form', ['mesh', 'file', 'folder'])
def test_every_pairing_of_format_version_and_bias(tmp_path, form, gated, shared_bias):
  weights = checkpoints.MeshWeights(gated, shared_bias)
  if form == 'mesh':
    checkpoints.WriteMesh(tmp_path, weights)
  else:
    checkpoints.WriteT5x(tmp_path, weights, form)
  task = pretrained.Load(tmp_path)
  assert recipes.Shape.Of(task.params).shared_bias == shared_bias
  assert Error(task, weights) < 1e-4


@pytest.mark.parametrize(
  'one, other',
  [('/q', '/k'), ('/v', '/o'), ('wi_0', 'wi_1'), ('(n h) d ->', 'd (n h) ->')],
  ids=['query and key', 'value and output', 'gates', 'transposed'],
)
def test_a_rule_that_fits_but_is_wrong_changes_the_logits(tmp_path, monkeypatch, one, other):
  def Swap(text):
    if text.endswith(one) or (one in text and not one.startswith('/')):
      return other.join(text.rsplit(one, 1))
    return one.join(text.rsplit(other, 1)) if text.endswith((other, f'{other}/kernel')) else text

  right = rules.Mesh
  monkeypatch.setattr(
    rules,
    'Mesh',
    lambda model: [
      attrs.evolve(rule, pattern=Swap(rule.pattern)) for rule in rules.Renamed(right(model), Swap)
    ],
  )
  weights = checkpoints.MeshWeights(gated=True)
  assert Error(pretrained.Load(checkpoints.WriteMesh(tmp_path, weights)), weights) > 0.1


@pytest.mark.parametrize('form', ['mesh', 'file', 'folder'])
def test_bfloat16_storage(tmp_path, form):
  narrow = tf.bfloat16.as_numpy_dtype
  weights = {name: value.astype(narrow) for name, value in checkpoints.MeshWeights().items()}
  if form == 'mesh':
    checkpoints.WriteMesh(tmp_path, weights)
  else:
    checkpoints.WriteT5x(tmp_path, weights, form)
  assert Error(pretrained.Load(tmp_path), weights) < 1e-4


def test_the_first_releases_names_for_norms(tmp_path):
  weights = checkpoints.MeshWeights()
  old = {
    name.replace('rms_norm', 'layer_norm' if 'block' in name else 'final_layer_norm'): value
    for name, value in weights.items()
  }
  checkpoints.WriteMesh(tmp_path, old, 'LayerStack.norm_epsilon = 1e-06')
  assert Error(pretrained.Load(tmp_path), weights) < 1e-4


def test_a_folder_means_its_newest_checkpoint_and_a_prefix_its_own(tmp_path):
  early = checkpoints.MeshWeights()
  late = {name: value * 0.9 for name, value in early.items()}
  for step, weights in ((9, early), (10, late)):
    checkpoints.WriteMesh(tmp_path / 'mesh', weights, step=step)
    checkpoints.WriteT5x(tmp_path / 't5x', weights, 'folder', step)
  for source, weights in {
    'mesh': late,
    'mesh/model.ckpt-9': early,
    't5x': late,
    't5x/checkpoint_9': early,
  }.items():
    assert Error(pretrained.Load(tmp_path / source), weights) < 1e-4


@pytest.mark.parametrize(
  'mesh, shared_bias, t5x',
  [
    (BIAS, False, 'target/encoder/layers_1/relpos_bias/rel_embedding'),
    (BIAS, True, 'target/encoder/relpos_bias/rel_embedding'),
    (f'{BIAS}_slot_v', False, 'state/param_states/encoder/layers_1/relpos_bias/rel_embedding/v'),
    (f'{QUERY}_slot_vr', True, 'state/param_states/encoder/layers_1/attention/query/kernel/v_row'),
    ('shared/embedding_slot_vc', True, 'state/param_states/token_embedder/embedding/v_col'),
    ('decoder/final_layer_norm/scale', True, 'target/decoder/decoder_norm/scale'),
    ('global_step', True, 'state/step'),
  ],
)
def test_t5x_names(mesh, shared_bias, t5x):
  assert names.MeshToT5x(mesh, shared_bias) == t5x


def test_an_unknown_name_has_no_t5x_name():
  with pytest.raises(errors.BadValueError, match='layer_007'):
    names.MeshToT5x('encoder/block_000/layer_007/rms_norm/scale')


def test_every_bad_tensor_is_listed(tmp_path):
  weights = checkpoints.MeshWeights() | {'encoder/extra': np.ones(2), QUERY: np.ones([12, 9])}
  del weights['decoder/rms_norm/scale']
  assert Refusal(checkpoints.WriteMesh(tmp_path / 'mesh', weights)).splitlines()[1:] == [
    f'  {QUERY} (12, 9) does not fit model.encoder.stack.x_layers[1].self_atten.atten.query.w '
    '(12, 3, 4)',
    '  decoder/rms_norm/scale is missing; it should fill model.decoder.stack.final_ln.scale',
    '  encoder/extra is not used by any rule',
  ]
  del weights['encoder/extra']
  problems = Refusal(checkpoints.WriteT5x(tmp_path, weights, 'file')).splitlines()[1:]
  assert [line.split()[0] for line in problems] == [
    'target/encoder/layers_1/attention/query/kernel',
    'target/decoder/decoder_norm/scale',
  ]


def test_every_option_that_is_not_implemented_is_listed(tmp_path):
  options = [
    'decoder/SelfAttention.shared_kv = True',
    'unit_scaling_convention.value = True',
    'SelfAttention.something_new = 1',
    'LayerStack.sublayers_final = [@transformer.sublayer_dropout]',
    "encoder/DenseReluDense.activation = ['relu', 'gelu']",
  ]
  gin = '\n'.join([*options, 'encoder/SelfAttention.num_heads = 6'])
  message = Refusal(checkpoints.WriteMesh(tmp_path, checkpoints.MeshWeights(), gin))
  assert [line.strip() for line in message.splitlines()[1:]] == [
    *(f'{option} is not implemented' for option in options),
    "the encoder's num_heads is 6, but the decoder's 3",
  ]


def test_t5x_config_gives_what_tensors_cannot(tmp_path):
  source = checkpoints.WriteT5x(tmp_path, checkpoints.MeshWeights(gated=True), 'folder')
  (tmp_path / 'config.gin').write_text("network.T5Config.mlp_activations = ('silu', 'linear')")
  assert recipes.Shape.Of(pretrained.TaskParams(source)).activation == 'SWISH_GLU'
  (tmp_path / 'config.gin').write_text('network.T5Config.scan_layers = True')
  assert 'T5Config.scan_layers = True is not implemented' in Refusal(source)


def test_mesh_needs_its_config(tmp_path):
  (checkpoints.WriteMesh(tmp_path, checkpoints.MeshWeights()) / 'operative_config.gin').unlink()
  assert 'has no operative_config.gin' in Refusal(tmp_path)


@pytest.mark.parametrize('pattern', ['*.index', '*.data-*', 'checkpoint_7'])
def test_a_truncated_file(tmp_path, pattern):
  if pattern == 'checkpoint_7':
    checkpoints.WriteT5x(tmp_path, checkpoints.MeshWeights(), 'file')
  else:
    checkpoints.WriteMesh(tmp_path, checkpoints.MeshWeights())
  (path,) = tmp_path.glob(pattern)
  path.write_bytes(path.read_bytes()[:-100])
  assert 'damaged' in Refusal(tmp_path)


@pytest.mark.parametrize('lost', ['1.0', '.'], ids=['chunk', 'array'])
def test_a_lost_part_of_a_t5x_folder_is_not_read_as_zeros(tmp_path, lost):
  source = checkpoints.WriteT5x(tmp_path, checkpoints.MeshWeights(), 'folder')
  path = source / 'target.token_embedder.embedding' / lost
  shutil.rmtree(path) if path.is_dir() else path.unlink()
  assert 'target/token_embedder/embedding' in Refusal(source)
