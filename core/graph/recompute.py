"""Trading time for memory: a function's activations are computed again for its gradient."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from zoo.core.graph import step_context


def Recompute(fn: Callable[..., tf.Tensor], *args: Any) -> tf.Tensor:
  """Returns `fn(*args)`, keeping nothing but `args` for the backward pass.

  Unlike `tf.recompute_grad`, the second pass draws the seeds that the first drew, and reports
  nothing twice.

  Args:
    fn: Returns one tensor, and reads weights and other differentiable values only from `args`.
    *args: Nested structures.
  """
  leaves = tf.nest.flatten(args)
  floats = [i for i, x in enumerate(leaves) if tf.is_tensor(x) and x.dtype.is_floating]
  context = step_context.Current()
  seed = step_context.DrawSeed('recompute') if context.seed is None else context.seed
  draws_before = context.draws.copy()

  def Call(tensors: Any, draws: Any) -> tuple[list[tf.Tensor], step_context.Outputs]:
    replaced = dict(zip(floats, tensors, strict=True))
    packed = tf.nest.pack_sequence_as(args, [replaced.get(i, x) for i, x in enumerate(leaves)])
    outputs = step_context.Outputs()
    with step_context.Open(
      do_eval=context.do_eval, step=context.step, seed=seed, draws=draws, outputs=outputs
    ):
      return [fn(*packed), *outputs.aux_losses], outputs

  @tf.custom_gradient
  def Run(*tensors: tf.Tensor) -> Any:
    results, outputs = Call(tensors, context.draws)
    for name, value in outputs.summaries.items():
      step_context.AddSummary(name, value)
    for variable, delta in outputs.updates:
      step_context.AddToVariable(variable, delta)

    def Gradient(*upstream: tf.Tensor, variables: Any = None) -> Any:
      # The dependency keeps the graph optimizer from merging the two passes.
      with tf.control_dependencies(upstream[:1]):
        inputs = [tf.identity(x) for x in tensors]
      with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        again, _ = Call(inputs, draws_before.copy())
      grads = tape.gradient(again, inputs, output_gradients=list(upstream))
      return grads if variables is None else (grads, [None] * len(variables))

    return results, Gradient

  result, *aux_losses = Run(*(tf.convert_to_tensor(leaves[i]) for i in floats))
  for loss in aux_losses:
    step_context.AddAuxLoss(loss)
  return result
