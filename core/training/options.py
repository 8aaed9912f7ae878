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
    'A Learner, or a list of them, to use in place of the params above.',
    validator=checks.TEMPLATE,
  )

  p.Define(
    'max_steps',
    None,
    'Training ends at the first of the three limits.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define('max_epochs', None, 'A limit in passes over the data.', validator=checks.POSITIVE)
  p.Define('max_tokens', None, 'A limit in real target tokens.', validator=checks.POSITIVE)
  p.Define(
    'min_steps',
    None,
    'If max_epochs would end the run sooner, it takes this many steps, and intervals in epochs '
    'stretch alike.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.max_steps = 4_000_000

  for action, verb in (
    ('summary', 'Logs'),
    ('eval', 'Evaluates and decodes Dev'),
    ('save', 'Saves'),
  ):
    p.Define(
      f'{action}_interval_steps',
      None,
      f'{verb} at multiples of this.',
      validator=checks.NON_NEGATIVE_INT,
    )
    p.Define(
      f'{action}_interval_epochs',
      None,
      f'{verb} at multiples of this too.',
      validator=checks.NON_NEGATIVE,
    )
  p.Set(summary_interval_steps=100, eval_interval_steps=1000)
  p.Define(
    'save_interval_seconds',
    600.0,
    'Saves this often, if no other interval is set.',
    validator=checks.NON_NEGATIVE,
  )
  p.Define(
    'save_max_to_keep',
    100,
    'How many of the newest checkpoints stay.',
    validator=checks.POSITIVE_INT,
  )
  p.Define('save_best_to_keep', 1, 'How many of the best stay too.', validator=checks.POSITIVE_INT)
  p.Define('early_stop', early_stop.EarlyStop.Params(), 'What is best, and when to give up.')
  p.Define(
    'ema_decay',
    0.0,
    'Evaluates and predicts with a moving average of the weights.',
    validator=checks.BELOW_ONE,
  )
  p.Define(
    'average_last',
    0,
    'Averages this many of the newest checkpoints at the end.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'max_skipped_steps',
    10,
    'Stops after this many non-finite steps in a row.',
    validator=checks.POSITIVE_INT,
  )

  p.Define('init_from', '', 'A logdir or checkpoint whose weights, all of them, start a new run.')
  p.Define(
    'init_from_checkpoint_rules', {}, "{checkpoint: ([(regex, '%s' format)], [ignored regex])}."
  )

  p.Define(
    'micro_batches',
    1,
    'Accumulates gradients over this many parts of each batch.',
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
    'How many such parts there are; None for as many as the run began with, or else by the cores.',
    validator=checks.POSITIVE_INT,
  )
  p.Define(
    'threads_per_op',
    None,
    "The trainer's threads that share each op on a CPU; None to go by the cores.",
    validator=checks.POSITIVE_INT,
  )
  p.Define(
    'tf32',
    None,
    "Whether a GPU may round float32 products' inputs to 10 bits; None for TensorFlow's yes.",
    validator=checks.OneOf((None, True, False)),
  )
  p.Define('deterministic', False, 'Uses only ops that give the same bits each time on a GPU.')
  p.Define(
    'shard_optimizer',
    False,
    "Divides the optimizer's slots and the moving averages among the replicas.",
  )
  p.Define(
    'shard_weights',
    False,
    'Divides the weights among them too. A pass gathers each weight when it needs it.',
  )
  p.Define('xla', False, 'Compiles the forward and backward pass, once for each shape.')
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
    'Examples to evaluate; 0 for one pass.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'decoder_samples_per_summary',
    None,
    'Examples to decode; None for as many.',
    validator=checks.NON_NEGATIVE_INT,
  )
  p.Define(
    'weights',
    'newest',
    'Which weights of a logdir predict and are exported.',
    validator=checks.OneOf(('newest', 'best', 'average')),
  )
  p.Define('load_checkpoint_from', '', "A checkpoint to use in place of the logdir's.")
  p.Define(
    'start_eval_after', 0, 'Earlier steps are not evaluated.', validator=checks.NON_NEGATIVE_INT
  )
  p.Define(
    'start_decoder_after', 0, 'Earlier steps are not decoded.', validator=checks.NON_NEGATIVE_INT
  )
  p.Define('eval_all_checkpoints', False, 'An evaler takes each checkpoint, not just the newest.')
  p.Define('decode_all_checkpoints', False, 'A decoder takes each checkpoint, not just the newest.')
  return p
