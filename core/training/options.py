"""The `train` and `eval` params of a task."""

from zoo.core import early_stop, hyperparams, learner, schedule
from zoo.core.config import checks

LIMITS = ('max_steps', 'max_epochs', 'max_tokens')


def TrainParams() -> hyperparams.Params:
  p = hyperparams.Params()
  learner.Learner.DefineOptions(p)
  p.Define(
    'learner',
    None,
    "The params of a Learner, or a list of them, to use in place of train's own learning rate, "
    'optimizer and clipping.',
    validator=checks.TEMPLATE,
  )

  p.Define(
    'max_steps',
    None,
    'The limit on training, in steps. Training ends at the first of max_steps, max_epochs and '
    'max_tokens.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'max_epochs',
    None,
    'The limit on training, in passes over the data; None for no such limit.',
    validator=checks.POSITIVE,
  )
  p.Define(
    'max_tokens',
    None,
    'The limit on training, in target tokens without padding; None for no such limit.',
    validator=checks.POSITIVE,
  )
  p.Define(
    'min_steps',
    None,
    'If max_epochs would end the run sooner, it takes this many steps, and intervals in epochs '
    'stretch alike.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.max_steps = 4_000_000

  for action, verb in (
    ('summary', 'Logs the metrics'),
    ('eval', 'Evaluates and decodes Dev'),
    ('save', 'Saves a checkpoint'),
  ):
    p.Define(
      f'{action}_interval_steps',
      None,
      f'{verb} whenever the step is a multiple of this.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      f'{action}_interval_epochs',
      None,
      f'{verb} whenever the epoch reaches a multiple of this.',
      validator=checks.NON_NEGATIVE,
    )
  p.Set(summary_interval_steps=100, eval_interval_steps=1000)
  p.Define(
    'save_interval_seconds',
    600.0,
    'The seconds between checkpoints, if no interval is set in steps or epochs.',
    validator=checks.NON_NEGATIVE,
  )
  p.Define(
    'save_max_to_keep',
    100,
    'How many of the newest checkpoints are kept.',
    validator=checks.POSITIVE_INT,
  )
  p.Define(
    'save_best_to_keep',
    1,
    'How many of the best checkpoints on Dev are kept, beside the newest.',
    validator=checks.POSITIVE_INT,
  )
  p.Define(
    'early_stop',
    early_stop.EarlyStop.Params(),
    'Which Dev metric ranks checkpoints, and when training stops early.',
  )
  p.Define(
    'ema_decay',
    0.0,
    'The decay of an exponential moving average of the weights, which evaluates and predicts; 0 '
    'for none.',
    validator=checks.BELOW_ONE,
  )
  p.Define(
    'average_last',
    0,
    'At the end of training, averages this many of the newest checkpoints; 0 for none.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'max_skipped_steps',
    10,
    'Training stops after this many steps in a row whose gradients are not finite.',
    validator=checks.POSITIVE_INT,
  )

  p.Define(
    'init_from', '', 'A logdir or a checkpoint from which a new run takes all its initial weights.'
  )
  p.Define(
    'init_from_checkpoint_rules',
    {},
    'Takes some initial weights from checkpoints. It maps each checkpoint to a list of (regex, '
    "'%s' format) rules, which turn our variables' names into its own, and a list of regexes for "
    'variables to leave out.',
  )

  p.Define(
    'micro_batches',
    1,
    'Gradient accumulation: each batch is run in this many parts.',
    validator=checks.POSITIVE_INT,
  )
  p.Define(
    'split_across_cores',
    False,
    "Gives each of a small CPU's cores its own part of the batch. It is on for a task that "
    'declares LOSS_IS_MEAN_OVER_ROWS, and is ignored with auxiliary losses or batch norm.',
  )
  p.Define(
    'num_lanes',
    None,
    'The number of parts into which split_across_cores cuts a batch; None for as many as the run '
    'began with, or else by the number of cores.',
    validator=checks.POSITIVE_INT,
  )
  p.Define(
    'threads_per_op',
    None,
    'How many threads share each op when training on a CPU. None chooses by the number of cores.',
    validator=checks.POSITIVE_INT,
  )
  p.Define(
    'tf32',
    None,
    'Whether a GPU may use TF32, which rounds the inputs of float32 products to 10 bits of '
    "mantissa. None keeps the process's setting, which is on by default.",
    validator=checks.OneOf((None, True, False)),
  )
  p.Define(
    'deterministic',
    False,
    "Trains with TensorFlow's deterministic ops, which an exact resume on a GPU needs.",
  )
  p.Define(
    'shard_optimizer',
    False,
    "Divides the optimizer's slots and the moving averages among the replicas.",
  )
  p.Define(
    'shard_weights',
    False,
    "Divides the weights, their gradients and the optimizer's slots among the replicas. Each "
    'weight is gathered when it is needed.',
  )
  p.Define(
    'xla', False, 'Compiles the forward and backward pass with XLA, once for each shape of batch.'
  )
  return p


def WarmUpAndDecay(
  task: hyperparams.Params, learning_rate: float, warmup_steps: int, update_rule: hyperparams.Params
) -> hyperparams.Params:
  """Has a task's rate rise, hold and fall to 0 by the end of the run, with clipping at 1."""
  task.train.Set(
    optimizer=update_rule,
    learning_rate=learning_rate,
    lr_schedule=schedule.WarmupHoldDecay.Params().Set(warmup_steps=warmup_steps),
    clip_gradient_norm_to_value=1.0,
  )
  return task


def EvalParams() -> hyperparams.Params:
  p = hyperparams.Params()
  p.Define(
    'samples_per_summary',
    1000,
    'The number of examples to evaluate; 0 for one pass over the data set.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'decoder_samples_per_summary',
    None,
    'The number of examples to decode; None for samples_per_summary.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'weights',
    'newest',
    'Which weights of a logdir predict and are exported: newest, best or average.',
    validator=checks.OneOf(('newest', 'best', 'average')),
  )
  p.Define('load_checkpoint_from', '', "A checkpoint to use in place of the logdir's.")
  p.Define(
    'start_eval_after',
    0,
    'Checkpoints before this step are not evaluated.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'start_decoder_after',
    0,
    'Checkpoints before this step are not decoded.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'eval_all_checkpoints',
    False,
    'Makes an evaler job score every checkpoint, not just the newest.',
  )
  p.Define(
    'decode_all_checkpoints',
    False,
    'Makes a decoder job decode with every checkpoint, not just the newest.',
  )
  return p
