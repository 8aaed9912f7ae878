"""The modes in which one model answers unlabeled text, and another trains on those answers.

Each stage is an ordinary run or a file of answers, so the same command resumes at any point.
"""

import itertools
import json
import logging
import pathlib
from collections.abc import Sequence

import attrs

from zoo import _api, _options
from zoo._commands import jobs
from zoo._commands.request import Request
from zoo.core import codec_task, data, errors, hyperparams, seq2seq
from zoo.core.codec_task import engine
from zoo.core.config import literals
from zoo.core.config.overrides import Override
from zoo.core.data import lines
from zoo.core.runners import loop
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.core.system import cache, files, progress
from zoo.core.system.output import Output

_log = logging.getLogger(__name__)
_CHUNK_LINES = 4096
_ANSWERS = 'answers.jsonl'

_Changes = dict[str, str]  # Overrides, with their values as text.


def BackTranslate(request: Request) -> None:
  """Trains `backward_1`, `forward_1`, `backward_2` and so on, each on the answers of the last."""
  root, plain = _Begin(request)
  _RequirePairs(plain)
  rounds = request.rounds or 1
  unpaired = _UnpairedFiles(request, plain, rounds)
  teacher = None
  for number, way in itertools.product(range(1, rounds + 1), ('backward', 'forward')):
    logdir = root / f'{way}_{number}'
    _log.info('Round %d of %d: the %s model, in %s.', number, rounds, way, logdir)
    changes = {'task.codec.swap_sides': 'True'} if way == 'backward' else {}
    if number > 1:
      changes['train.init_from'] = literals.Format(str(root / f'{way}_{number - 1}'))
    elif teacher is not None:
      changes |= _SameVocabulary(plain, teacher)
    if teacher is not None:
      _WriteAnswers(_Teacher(request, str(teacher)), unpaired[way], logdir / _ANSWERS)
      # The backward model's codec swaps the sides, so for both the source's column comes first.
      columns = ['answer', 'input_0'] if way == 'forward' else ['input_0', 'answer']
      changes |= _FurtherCorpus(plain, logdir / _ANSWERS, columns)
    result, teacher = _Train(request, plain, logdir, changes), logdir
  jobs.Report(result)


def Distill(request: Request) -> None:
  """Trains a student on its own data, and on the teacher's answers to `--unlabeled`."""
  if not request.teacher or len(request.unlabeled) != 1:
    raise errors.BadValueError(
      '--mode=distill needs a --teacher, and as --unlabeled one file with an input on each line.'
    )
  logdir, plain = _Begin(request)
  path, teacher = _Existing(request.unlabeled[0]), _Teacher(request, request.teacher)
  changes = _TeachersLabels(teacher.task, plain)
  columns = _WriteAnswers(teacher, path, logdir / _ANSWERS)
  del teacher  # Its weights may be large.
  changes |= _FurtherCorpus(plain, logdir / _ANSWERS, columns)
  jobs.Report(_Train(request, plain, logdir, changes))


def _Begin(request: Request) -> tuple[pathlib.Path, Run]:
  """Returns the command's folder, and the model as it would train alone, which is checked."""
  if not request.model:
    raise errors.BadValueError(f'--mode={request.mode} needs --model, the model to train.')
  root = pathlib.Path(request.logdir or f'runs/{request.model}.{request.mode}')
  root = root.expanduser().absolute()
  # The flags for decoding are the teacher's, and nothing is read from or written to this logdir.
  seed = {'seed': request.short_forms['seed']}
  plain = attrs.evolve(request, logdir=str(root / 'plain'), short_forms=seed).FindRun(to_train=True)
  train = plain.experiment.datasets.get('Train')
  if not (plain.has_codec and train and issubclass(train.cls, data.ExampleInput)):
    raise errors.NotSupportedError(
      f'--mode={request.mode} needs a model whose Train is an ExampleInput, unlike {request.model}.'
    )
  jobs.SetUpTraining(request, plain)
  plain.Outline()
  return root, plain


def _Teacher(request: Request, name: str) -> engine.Engine:
  """A logdir, a key or a pretrained model, which decodes as the flags say."""
  options = {key: value for key, value in request.short_forms.items() if key != 'seed'}
  return engine.Engine(_api.Load(name, _options.DecodingOverrides(options, '--')))


def _Train(request: Request, plain: Run, logdir: pathlib.Path, changes: _Changes) -> loop.Result:
  more = [Override(key, value, f'--mode={request.mode}') for key, value in changes.items()]
  every = [*plain.experiment.overrides, *more]
  return jobs.Train(
    request, _api.FindRun(request.model, str(logdir), every, request.data_dir, True)
  )


def _Corpora(run: Run) -> Sequence[hyperparams.Params]:
  corpus = run.experiment.datasets['Train'].corpus
  return corpus if isinstance(corpus, list | tuple) else [corpus]


def _FurtherCorpus(plain: Run, answers: pathlib.Path, columns: list[str]) -> _Changes:
  key = f'Train.corpus[{len(_Corpora(plain))}]'
  return {
    key: 'JsonLines',
    f'{key}.files': literals.Format(str(answers)),
    f'{key}.columns': literals.Format(columns),
  }


def _SameVocabulary(plain: Run, backward: pathlib.Path) -> _Changes:
  """A joint vocabulary is learned once, so that round-trip training can start from any stages."""
  codec = plain.experiment.task.codec
  kept = Logdir(backward).AssetPath('tokenizer', codec.tokenizer.cls)
  if codec.target_tokenizer is not None or codec.tokenizer.path or not kept.is_file():
    return {}
  return {'task.codec.tokenizer.path': literals.Format(str(kept))}


def _RequirePairs(plain: Run) -> None:
  codec = plain.experiment.task.codec
  if not issubclass(codec.cls, seq2seq.Seq2SeqCodec) or codec.num_sources != 1 or codec.swap_sides:
    raise errors.NotSupportedError(
      '--mode=back_translate needs a model that translates one source, without swap_sides, such as '
      'mt.parallel.LowResource.'
    )
  if any(each.tag for each in _Corpora(plain)):
    raise errors.NotSupportedError(
      'A corpus of Train has a tag, which the backward model would learn to write. Leave it out.'
    )


def _UnpairedFiles(request: Request, plain: Run, rounds: int) -> dict[str, pathlib.Path]:
  """For each direction, text in the language that it writes."""
  usual = [str(pathlib.Path(plain.data_dir, name)) for name in ('mono.tgt', 'mono.src')]
  names = request.unlabeled or usual
  ways = ['forward', 'backward'] if rounds > 1 else ['forward']
  if not len(ways) <= len(names) <= 2:
    raise errors.BadValueError(
      "--unlabeled names a file in the target's language and then, for more than one round, one in "
      "the source's."
    )
  return {way: _Existing(name) for way, name in zip(ways, names, strict=False)}


def _Existing(name: str) -> pathlib.Path:
  path = pathlib.Path(name).expanduser()
  if not path.is_file():
    raise errors.NotFoundError(f'There is no file {path}. Name the text to answer in --unlabeled.')
  return path


def _TeachersLabels(teacher: codec_task.CodecTask, plain: Run) -> _Changes:
  """A classifier gets its teacher's labels, so that its own data cannot add others unnoticed."""
  student = plain.experiment.task
  for kind in (codec_task.ClassifyingTask, codec_task.GeneratingTask):
    if isinstance(teacher, kind) and issubclass(student.cls, kind):
      if kind is codec_task.GeneratingTask or student.codec.labels.names:
        return {}
      return {'task.codec.labels.names': literals.Format(teacher.label_names)}
  raise errors.NotSupportedError(
    'Teacher and student must both be classifiers, or both write text. They are a '
    f'{type(teacher).__name__} and a {student.cls.__name__}.'
  )


def _WriteAnswers(teacher: engine.Engine, path: pathlib.Path, answers: pathlib.Path) -> list[str]:
  """Writes each line's fields and its answer as JSON Lines, unless that is done already.

  Returns:
    The columns: `input_0`, any further inputs, and `answer`.
  """
  key = files.Digest(cache.ContentDigest([path]), teacher.Identity())
  records = (
    data.Record(teacher.codec.ParseLine(line, data.Purpose.PREDICT), str(path), number)
    for number, line in enumerate(lines.Read(path), 1)
    if line.strip()
  )
  first = next(records, None)
  if first is None:
    raise errors.BadValueError(f'{path} holds no text.')
  columns = [*(f'input_{i}' for i in range(len(first.fields))), 'answer']
  receipt = answers.with_suffix('.key')
  if answers.exists() and receipt.exists() and receipt.read_text() == key:
    return columns
  _log.info('Answering %s, into %s.', path, answers)
  receipt.unlink(missing_ok=True)
  with (
    Output(str(answers)).Open(key) as (stream, done),
    progress.Counter('Answered', 'lines', done) as counter,
  ):
    left = itertools.islice(itertools.chain([first], records), done, None)
    while chunk := list(itertools.islice(left, _CHUNK_LINES)):
      for record, predictions in zip(chunk, teacher.Predict(chunk), strict=True):
        stream.write(_Row(columns, record, predictions[0].text))
      stream.flush()
      counter.Add(len(chunk))
  files.WriteWhole(receipt, key)
  return columns


def _Row(columns: Sequence[str], record: data.Record, answer: str) -> bytes:
  if len(record.fields) + 1 != len(columns):
    raise errors.BadValueError(
      f'{record.place}, has {len(record.fields)} fields, but the first line has {len(columns) - 1}.'
    )
  if not all(isinstance(field, str) for field in record.fields):
    raise errors.NotSupportedError(f'The teacher reads {record.place}, as other things than texts.')
  row = dict(zip(columns, [*record.fields, answer], strict=True))
  return f'{json.dumps(row, ensure_ascii=False)}\n'.encode()
