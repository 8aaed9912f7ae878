"""Trading time for memory: a function's activations are computed again for its gradient."""

from collections.abc import Callable, Sequence

import attrs
import tensorflow as tf

from zoo.core.graph import forms, step_context
from zoo.core.graph.outputs import Outputs
from zoo.core.nested_map import NestedMap


def Recompute(fn: Callable[..., tf.Tensor], *args: tf.Tensor | NestedMap | None) -> tf.Tensor:
  """Returns `fn(*args)`, keeping nothing but `args` for the backward pass.

  Unlike `tf.recompute_grad`, the second pass draws the seeds that the first drew, and reports
  nothing twice.

  Args:
    fn: Returns one tensor, and reads weights and other differentiable values only from `args`.
    *args: Nested structures.
  """
  leaves = tf.nest.flatten(args)
  floats = [i for i, x in enumerate(leaves) if _MayNeedGradient(x)]
  context = step_context.Current()
  if context.seed is None:
    context = attrs.evolve(context, seed=step_context.DrawSeed('recompute'))
  draws_before = context.draws.copy()
  first_pass = Outputs()

  def Call(
    tensors: Sequence[tf.Tensor], context: step_context.StepContext, outputs: Outputs
  ) -> list[tf.Tensor]:
    """The result, then each auxiliary loss, since gradients flow through those too."""
    replaced = dict(zip(floats, tensors, strict=True))
    packed = tf.nest.pack_sequence_as(args, [replaced.get(i, x) for i, x in enumerate(leaves)])
    with step_context.Use(attrs.evolve(context, outputs=outputs)):
      result = fn(*packed)
    losses = [each for each in outputs.reports if each.is_loss]
    for each in losses:
      outputs.RequireReachable(each.total, each.key)
    return [result, *(tf.convert_to_tensor(each.total) for each in losses)]

  @tf.custom_gradient
  def Run(*tensors: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., Sequence[tf.Tensor]]]:
    def Gradient(
      *upstream: tf.Tensor, variables: Sequence[tf.Variable] | None = None
    ) -> Sequence[tf.Tensor]:
      # The dependency keeps the graph optimizer from merging the two passes.
      with tf.control_dependencies(upstream[:1]):
        inputs = [tf.identity(x) for x in tensors]
      with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        replay = attrs.evolve(context, draws=draws_before.copy(), updates=[])
        again = Call(inputs, replay, Outputs())
      grads = tape.gradient(again, inputs, output_gradients=list(upstream))
      return grads if variables is None else (grads, [None] * len(variables))

    return Call(tensors, context, first_pass), Gradient

  result, *losses = Run(*(_Plain(leaves[i]) for i in floats))
  if context.outputs is not None:
    context.outputs.reports += [
      attrs.evolve(each, total=losses.pop(0)) if each.is_loss else each
      for each in first_pass.reports
    ]
  return result


def _MayNeedGradient(x: tf.Tensor | None) -> bool:
  return tf.is_tensor(x) and x.dtype.is_floating and not forms.Of(x, forms.ByRows)  # type: ignore[union-attr]


def _Plain(x: tf.Tensor) -> tf.Tensor:
  """No gradient would reach the parts of a form, since they are not among the arguments."""
  return tf.identity(x) if forms.Of(x, forms.LowRank) else tf.convert_to_tensor(x)
