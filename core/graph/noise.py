"""Variational noise: Gaussian noise on weights while they train (Graves, 2011)."""

import tensorflow as tf

from zoo.core import errors, hyperparams
from zoo.core.config import dormant, tree
from zoo.core.graph import step_context


def IsOn(params: hyperparams.Params) -> bool:
  return bool(dormant.Given(params, 'vn') and params.vn.global_vn)


def Inherit(parent: hyperparams.Params, child: hyperparams.Params) -> None:
  """Gives a child its parent's `vn`, unless it has set its own."""
  if IsOn(parent) and not IsOn(child) and child.vn.scale is None:
    tree.Assign(child, 'vn', parent.vn.Copy(), tree.Entries(parent)['vn'].origin)


def ApplySchedule(task: hyperparams.Params) -> None:
  """Writes `train.vn_std` and `train.vn_start_step` into a task's `vn`."""
  if not IsOn(task):
    return
  if task.vn.scale is not None:
    raise errors.BadValueError("A task's vn.scale comes from train.vn_std. Set that instead.")
  train = task.train
  task.vn.Set(global_vn=train.vn_std > 0, scale=train.vn_std, start_step=train.vn_start_step)


def Add(vn: hyperparams.Params, value: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
  if vn.scale is None:
    raise errors.BadValueError('vn.global_vn is set, so vn.scale must be too.')
  if vn.seed is not None:
    seed = tf.random.fold_in(seed, tf.constant(vn.seed, tf.int64))
  value = tf.convert_to_tensor(value)
  scale = tf.where(step_context.GetGlobalStep() >= vn.start_step, float(vn.scale), 0.0)
  return value + tf.cast(scale * tf.random.stateless_normal(tf.shape(value), seed), value.dtype)
