"""Putting a checkpoint's tensors into variables: all of them, or those that rules name."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence

import tensorflow as tf

from zoo.core import errors
from zoo.core.checkpoints import bundle, directory

_log = logging.getLogger(__name__)
_LISTED = 6
# Statistics that Lingvo keeps as variables.
_LINGVO_COUNTERS = re.compile(r'(^|/)total_(samples|nan_gradients)(/|$)')

Rules = Mapping[str, tuple[Sequence[tuple[str, str]], Sequence[str]]]


def IsWeight(name: str) -> bool:
  """Whether a tensor of a checkpoint is a layer's variable, rather than a slot."""
  return name.endswith('/var')


def Listing(title: str, items: Sequence[str]) -> str:
  """`title` and the first few items on a line each; empty if there are none."""
  more = [f'and {len(items) - _LISTED} more'] if len(items) > _LISTED else []
  lines = ''.join(f'\n    {item}' for item in [*items[:_LISTED], *more])
  return f'\n  {title} ({len(items)}):{lines}' if items else ''


def Restore(
  reader: bundle.Reader, variables: Mapping[str, tf.Variable], must_use: Callable[[str], bool]
) -> None:
  """Fills every variable, or else none.

  Args:
    reader: The checkpoint.
    variables: By the names of the tensors that fill them.
    must_use: Tells the tensors that may not be left over.
  """
  RequireFit(reader, variables, must_use)
  _Fill(reader, list(variables.items()))


def RequireFit(
  reader: bundle.Reader, variables: Mapping[str, tf.Variable], must_use: Callable[[str], bool]
) -> None:
  """Raises what `Restore` would, and reads no tensor."""
  unused = [name for name in reader.shapes if name not in variables and must_use(name)]
  left_over = [name for name in unused if not _LINGVO_COUNTERS.search(name)]
  _CheckPairs(reader, list(variables.items()), left_over)


def _CheckPairs(
  reader: bundle.Reader, pairs: Sequence[tuple[str, tf.Variable]], left_over: Sequence[str] = ()
) -> None:
  missing = [name for name, _ in pairs if name not in reader.shapes]
  misshapen = [
    f'{name}: {reader.shapes[name]} there, {tuple(variable.shape)} here'
    for name, variable in pairs
    if reader.shapes.get(name, tuple(variable.shape)) != tuple(variable.shape)
  ]
  problems = (
    Listing('Not in the checkpoint', missing)
    + Listing('Not in the model', left_over)
    + Listing('Of another shape', misshapen)
  )
  if problems:
    raise errors.BadValueError(
      f'{reader.prefix} does not fit this model.{problems}\nUse the config that wrote it, or load '
      'a part of it into a new run with train.init_from_checkpoint_rules.'
    )


def _Fill(reader: bundle.Reader, pairs: Sequence[tuple[str, tf.Variable]]) -> None:
  for name, variable in pairs:
    variable.assign(reader.Get(name).astype(variable.dtype.as_numpy_dtype, copy=False))


def ApplyRules(rules: Rules, variables: Mapping[str, tf.Variable]) -> None:
  """Lingvo's `init_from_checkpoint_rules`. The first rule that matches a variable fills it."""
  fresh = dict(variables)
  for path, rule in rules.items():
    reader = directory.OpenPath(path)
    try:
      patterns, ignored = rule
      sources = {name: source for name in fresh if (source := _Source(name, patterns, ignored))}
    except (re.error, TypeError, ValueError) as error:
      raise errors.BadValueError(
        f"The rule for {path} must be ([(regex, '%s' format)], [ignored regex]): {error}."
      ) from None
    if not sources:
      raise errors.BadValueError(
        f'The rule for {path} matches no variable. Their names are like {next(iter(variables))}.'
      )
    pairs = [(source, fresh.pop(name)) for name, source in sources.items()]
    _CheckPairs(reader, pairs)
    _Fill(reader, pairs)
    unused = [name for name in reader.shapes if IsWeight(name) and name not in sources.values()]
    _log.info(
      'From %s:%s%s', reader.prefix, Listing('Loaded', list(sources)), Listing('Unused', unused)
    )
  if rules and fresh:
    _log.info('By no rule:%s', Listing('Left fresh', list(fresh)))


def _Source(name: str, patterns: Sequence[tuple[str, str]], ignored: Sequence[str]) -> str | None:
  def Match(pattern: str) -> re.Match[str] | None:
    # Lingvo matches against names that end in ":0", and users' patterns often spell that out.
    return re.match(pattern, name) or re.match(pattern, f'{name}:0')

  if not any(map(Match, ignored)):
    for pattern, template in patterns:
      if match := Match(pattern):
        return (template % match.groups()).removesuffix(':0')
  return None
