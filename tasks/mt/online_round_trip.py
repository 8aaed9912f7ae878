"""Round-trip training in which each model really translates for the other, at every step."""

import logging
import pathlib
from collections.abc import Iterator, Sequence
from typing import Self

import attrs
import tensorflow as tf

from zoo.core import base_model, data, errors, hyperparams, search, seq2seq
from zoo.core.config import checks
from zoo.core.data.corpus import FilePattern
from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.tasks.mt import round_trip

_log = logging.getLogger(__name__)


class UnpairedText(data.Corpus):
  """Lines in one language. Each is a pair whose other side is empty."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('files', 'mono.tgt', 'The files to read: a name, a glob or a list of those.')
    p.Define(
      'side',
      'target',
      'Whether the lines are in the language of the source or of the target.',
      validator=checks.OneOf(('source', 'target')),
    )
    return p

  def _Patterns(self, location: data.Location) -> list[FilePattern]:
    return [self.params.files]

  def _Read(self, location: data.Location) -> Iterator[data.Record]:
    for path in self.Find(self.params.files, location):
      for number, line in enumerate(self.ReadLines(path), 1):
        fields = (line, '') if self.params.side == 'source' else ('', line)
        yield data.Record(fields, str(path), number)


class UnpairedCodec(seq2seq.Seq2SeqCodec):
  """Also trains on records that have one side. The other is all padding."""

  def _ForTraining(
    self, example: data.Example, texts: Sequence[str]
  ) -> list[data.Example] | data.Dropped:
    fields = zip(example.items(), texts, strict=True)
    return [{name: ids if text else [] for (name, ids), text in fields}]


class OnlineRoundTripTask(round_trip.RoundTripTask):
  """Improves a trained forward and a trained backward model with unpaired text.

  Both learn from the pairs. Each also learns to restore every sentence of its target language from
  the other's translation of it, which is decoded anew at each step, without dropout or gradients.
  The loss is a mean over tokens, in which restored ones have the weight `round_trip_weight`.
  """

  LOSS_IS_MEAN_OVER_ROWS = True

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params().Set(codec=UnpairedCodec.Params(), round_trip_weight=1.0)
    p.Define('forward_from', '', 'The logdir of a model that translates sources to targets.')
    p.Define(
      'backward_from',
      '',
      "The logdir of a model that translates targets to sources, with the forward model's "
      'vocabulary.',
    )
    p.Define(
      'round_trip_search',
      search.BeamSearch.Params().Set(beam_size=1),
      'The search with which the models translate for each other in training. By default it is '
      'greedy.',
    )
    return p

  def __init__(self, params: hyperparams.Params) -> None:
    if params.forward_from and not params.codec.tokenizer.path:
      params = params.Copy()
      tokenizer = params.codec.tokenizer
      tokenizer.path = str(Logdir(params.forward_from).AssetPath('tokenizer', tokenizer.cls))
    super().__init__(params)
    self._round_trip_search = self.params.round_trip_search.Instantiate()

  def SetInitialWeights(self, data_dir: str) -> None:
    super().SetInitialWeights(data_dir)
    p = self.params
    for param, model in (('forward_from', self.model), ('backward_from', self.backward)):
      if p.Get(param):
        self._StartFrom(pathlib.Path(p.Get(param)), model, f'task.{param}')
      elif not p.train.init_from:
        _log.warning('Without task.%s, an untrained model translates for the other.', param)

  def FPropTower(
    self, theta: NestedMap, input_batch: NestedMap
  ) -> tuple[base_model.Metrics, dict[str, tf.Tensor]]:
    batches = {'model': input_batch, 'backward': round_trip.Reversed(input_batch)}
    if self.do_eval:
      name = self._Direction()
      return self._Metrics(theta, name, batches[name].src, batches[name].tgt), {}
    parts = {}
    for title, name, other in (('forward', 'model', 'backward'), ('backward', 'backward', 'model')):
      batch = NestedMap(src=batches[name].src, tgt=batches[name].tgt)
      pairs = _Rows(batch, _IsFilled(batch.src) & _IsFilled(batch.tgt))
      parts[f'loss_{title}'] = self._Metrics(theta, name, pairs.src, pairs.tgt)['loss']
      target = _Rows(batch, _IsFilled(batch.tgt)).tgt
      source = self._Translate(theta, other, NestedMap(ids=target.labels, paddings=target.paddings))
      parts[f'loss_{title}_round_trip'] = self._Metrics(theta, name, source, target)['loss']
    total = tokens = 0.0
    for key, (mean, count) in parts.items():
      weight = count * (self.params.round_trip_weight if key.endswith('round_trip') else 1.0)
      total, tokens = total + mean * weight, tokens + weight
    return parts | {'loss': (tf.math.divide_no_nan(total, tokens), tokens)}, {}

  def _Metrics(
    self, theta: NestedMap, name: str, source: NestedMap, target: NestedMap
  ) -> base_model.Metrics:
    return self._Pass(self.children[name], theta[name], source, target)[0]

  def _Translate(self, theta: NestedMap, name: str, source: NestedMap) -> NestedMap:
    """One model's outputs for [B, S] `ids` and `paddings`, in the same form."""
    special, batch = self.codec.target_tokenizer.special, NestedMap(src=source)
    keys = self.DrawSeed()[0] + tf.range(tf.shape(source.ids, tf.int64)[0])
    with step_context.Open(do_eval=True, outputs=None):
      weights = theta[name].Transform(tf.stop_gradient)
      problem = self.children[name].SearchProblem(
        weights, batch, special.bos, special.eos, self.MaxLengths(batch)
      )
      found = self._round_trip_search.Run(attrs.evolve(problem, row_keys=keys))
    ids = found.ids[:, 0]
    is_real = tf.sequence_mask(found.lengths[:, 0], tf.shape(ids)[1], tf.float32)
    return NestedMap(ids=ids, paddings=1 - is_real)

  def _StartFrom(self, path: pathlib.Path, model: seq2seq.EncoderDecoder, param: str) -> None:
    """Copies the weights with which a run predicts."""
    logdir = Logdir(path)
    trained = Run(Experiment.FromJson(logdir.Config(), str(logdir.config)), logdir).LoadTask()
    if not isinstance(trained, seq2seq.Seq2SeqTask):
      raise errors.BadValueError(f'{param}: {path} holds no translation model.')
    ours = self.codec.target_tokenizer.pieces
    if any(each.pieces != ours for each in trained.codec.TokenFields().values()):
      raise errors.BadValueError(
        f'{param}: {path} has another vocabulary. Train both models on the same pairs, the '
        'backward one with task.codec.swap_sides:True.'
      )
    trained.MergeLora()
    given, wanted = dict(trained.model.vars.FlattenItems()), dict(model.vars.FlattenItems())
    for key in sorted(given.keys() | wanted.keys()):
      if key not in given or key not in wanted or given[key].shape != wanted[key].shape:
        raise errors.BadValueError(
          f'{param}: the model in {path} differs from this one in {key}. Give both the same sizes.'
        )
      wanted[key].assign(given[key])


def _IsFilled(side: NestedMap) -> tf.Tensor:
  return side.paddings[:, 0] == 0


def _Rows(batch: NestedMap, is_chosen: tf.Tensor) -> NestedMap:
  """The chosen rows or, as layers need a row, the first one without any weight."""
  chosen = tf.where(is_chosen)[:, 0]
  rows = tf.concat([chosen, [0]], axis=0)[: tf.maximum(tf.size(chosen), 1)]
  part = batch.Transform(lambda x: tf.gather(x, rows))
  part.tgt.weights *= tf.cast(tf.size(chosen) > 0, part.tgt.weights.dtype)
  return part
