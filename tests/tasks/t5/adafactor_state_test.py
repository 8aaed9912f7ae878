import numpy as np
import pytest

from tests.tasks.t5 import checkpoints
from zoo import pretrained
from zoo.core import errors
from zoo.core.checkpoints import bundle
from zoo.core.graph import weights
from zoo.core.training import cluster, step

ADAFACTOR = 'train.optimizer:Adafactor;task.pretrained.restore_optimizer:True'
BLOCK, LAYER = 'encoder/block_001', 'model.encoder.stack.x_layers[1]'
QUERY, OUTPUT = (f'{BLOCK}/layer_000/SelfAttention/{name}' for name in 'qo')
KERNEL = f'{BLOCK}/layer_001/DenseReluDense/%s/kernel'


def WithSlots(square_row_axis):
  """Tensors with factored slots, and the second moments: outer products, which factor exactly."""
  rng, tensors, moments = np.random.default_rng(0), checkpoints.MeshWeights(gated=True), {}
  for name, weight in list(tensors.items()):
    vectors = [rng.uniform(1, 9, size) * 1e-12 for size in weight.shape]
    moments[name] = moment = np.float32(np.outer(*vectors) if weight.ndim == 2 else vectors[0])
    tensors[f'{name}_slot_m'] = weight / 2
    if weight.ndim == 1:
      tensors[f'{name}_slot_v'] = moment
    else:
      axis = square_row_axis if len(set(weight.shape)) == 1 else np.argmax(weight.shape)
      tensors |= {f'{name}_slot_vr': moment.mean(axis), f'{name}_slot_vc': moment.mean(1 - axis)}
  return tensors, moments


def Restored(source, overrides=''):
  """The step, and a function from a theta path and a slot's name to its value."""
  task = pretrained.Load(source, f'{ADAFACTOR};{overrides}')
  slots = step.OptimizerState(task, cluster.Cluster()).ByName()
  first_step = task.params.pretrained.Instantiate().RestoreOptimizer(task, slots)
  return first_step, lambda path, slot: slots[
    f'{weights.Name(task.vars.GetItem(path))}/Adafactor_{slot}'
  ].numpy()


@pytest.mark.parametrize('form', ['mesh', 'file', 'folder'])
def test_second_moments_are_rearranged_like_their_weights(tmp_path, form):
  tensors, moments = WithSlots(square_row_axis=0 if form == 'mesh' else 1)
  if form == 'mesh':
    checkpoints.WriteMesh(tmp_path, tensors)
  else:
    checkpoints.WriteT5x(tmp_path, tensors, form)
  options = 'train.optimizer.min_dim_size_to_factor:12;train.optimizer.beta1:0.9'
  first_step, Slot = Restored(tmp_path, options)
  assert first_step == 7
  fused = np.hstack([moments[KERNEL % 'wi_1'], moments[KERNEL % 'wi_0']])
  for (path, slot), expected in {
    ('self_atten.atten.query.w', 'v'): moments[QUERY].reshape(12, 3, 4),
    ('self_atten.atten.post.w', 'v'): moments[OUTPUT].T.reshape(12, 3, 4),
    ('self_atten.atten.post.w', 'm'): tensors[OUTPUT].T.reshape(12, 3, 4) / 2,
    ('self_atten.layer_norm.scale', 'v'): moments[f'{BLOCK}/layer_000/rms_norm/scale'],
    ('fflayer.fflayer.fc[0].w', 'vr'): fused.mean(1),
    ('fflayer.fflayer.fc[0].w', 'vc'): fused.mean(0),
    ('fflayer.fflayer.fc[1].w', 'vr'): tensors[KERNEL % 'wo' + '_slot_vr'],
  }.items():
    np.testing.assert_allclose(Slot(f'{LAYER}.{path}', slot), expected, rtol=1e-5)


def test_the_slots_that_mesh_tensorflow_wrote(shared):
  folder = shared / 'reference/mesh_tf/t5_1_1_per_layer_bias'
  reader, (first_step, Slot) = bundle.Reader(folder / 'model.ckpt-5'), Restored(folder)
  rows, columns = (reader.Get(f'{QUERY}_slot_{name}') for name in ('vr', 'vc'))  # [32], [48]
  expected = (rows[:, None] * columns / rows.mean()).reshape(32, 3, 16)
  np.testing.assert_allclose(Slot(f'{LAYER}.self_atten.atten.query.w', 'v'), expected, rtol=1e-5)
  table = reader.Get(f'{BLOCK}/layer_000/SelfAttention/relative_attention_bias_slot_v')
  np.testing.assert_array_equal(Slot(f'{LAYER}.self_atten.atten.logit_bias.wm', 'v'), table.T)
  assert first_step == 5


def test_an_untrained_t5x_state_is_zero(shared):
  first_step, Slot = Restored(shared / 'reference/t5x/test_t5_tiny.checkpoint_0')
  assert first_step == 0 and not Slot('model.target_emb.wm', 'v').any()


def test_every_missing_slot_is_listed(tmp_path):
  tensors, _ = WithSlots(0)
  del tensors[f'{QUERY}_slot_vr'], tensors[f'{OUTPUT}_slot_vc']
  with pytest.raises(errors.UserError) as caught:
    Restored(checkpoints.WriteMesh(tmp_path, tensors))
  assert str(caught.value).splitlines()[1:] == [
    f'  the second moment of {name} is missing or misshapen' for name in (QUERY, OUTPUT)
  ]


@pytest.mark.parametrize(
  'overrides, message',
  [
    ('train.optimizer:Adam', 'needs Adafactor'),
    ('task.lora:Lora', 'no task.lora'),
    ('train.max_steps:5', 'is at step 7'),
  ],
)
def test_a_run_that_cannot_go_on_from_the_state(tmp_path, overrides, message):
  with pytest.raises(errors.BadValueError, match=message):
    Restored(checkpoints.WriteMesh(tmp_path, WithSlots(0)[0]), overrides)


@pytest.mark.slow
def test_the_trainer_goes_on_from_the_step(tmp_path, run_trainer):
  tensors = WithSlots(0)[0] | {'encoder/rms_norm/scale_slot_v': np.full(12, 1e6, np.float32)}
  source = checkpoints.WriteMesh(tmp_path / 'source', tensors)
  checkpoints.WriteVocabulary(source)
  for name in ('train.src', 'train.tgt', 'dev.src', 'dev.tgt'):
    (tmp_path / name).write_text('\n'.join(checkpoints.SENTENCES))
  run_trainer(
    '--model=t5.finetune.T5Small',
    f'--logdir={tmp_path / "run"}',
    f'--data_dir={tmp_path}',
    f'--model_params_override=task.pretrained.source:{source};{ADAFACTOR};train.max_steps:8;'
    'task.decode.max_new_tokens:2',
  )
  saved = bundle.Reader(tmp_path / 'run/train/ckpt-00000008')
  # Just one step has decayed it, at the rate of step 8. Its own gradient is far smaller.
  moment = saved.Get('t5/encoder/stack/final_ln/scale/var/Adafactor_v')
  np.testing.assert_allclose(moment, 1e6 * (1 - 8**-0.8), rtol=1e-5)
