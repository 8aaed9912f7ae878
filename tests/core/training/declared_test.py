"""A user's own task gets the right numbers from the step, whoever calls it."""

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests import toy
from zoo import model_registry
from zoo.core import (
  base_input_generator,
  base_layer,
  base_model,
  batch_major_attention,
  data,
  early_stop,
  errors,
  layers,
  learner,
  metrics,
  optimizer,
  py_utils,
  schedule,
  summary_utils,
)
from zoo.core.graph import step_context, weights
from zoo.core.py_utils import NestedMap
from zoo.core.system import process
from zoo.core.training import forward, shards
from zoo.tasks.bert import embedding

X = np.arange(16, dtype=np.float32).reshape(8, 2)


class Weights(base_model.BaseTask):
  """Two weights that start at 1, under a loss that each test gives."""

  def _CreateLayerVariables(self):
    for name in 'ab':
      self.CreateVariable(name, py_utils.WeightParams([], py_utils.WeightInit.Constant(1.0)))


def _Sgd(**options):
  constant = schedule.Constant.Params()
  return dict(optimizer=optimizer.SGD.Params(), learning_rate=1.0, lr_schedule=constant, **options)


def _Task(loss, source=None, **train):
  class Task(Weights):
    def FPropTower(self, theta, batch):
      return {
        name: (x, batch.x.shape[0] or tf.shape(batch.x)[0])
        for name, x in loss(theta, batch).items()
      }, {}

  p = Task.Params().Set(name='task', input=source)
  p.train.Set(**_Sgd(**train))
  return p.Instantiate()


@pytest.fixture
def cores(monkeypatch):
  return lambda count: monkeypatch.setattr(process, 'NumCores', lambda: count)


@pytest.mark.parametrize('is_declared', [False, True])
def test_a_field_without_a_batch_axis_goes_whole_to_each_shard(is_declared, caplog):
  class Source(base_input_generator.BaseInputGenerator):
    def BatchSchema(self):
      return {'class_weights': data.Field(float, [4], batched=False)} if is_declared else {}

  def Loss(theta, batch):
    rows = tf.cast(tf.shape(batch.x)[0], tf.float32)
    return {
      'loss': theta.a * tf.reduce_sum(batch.class_weights) * tf.reduce_mean(batch.x),
      'rows': rows,
    }

  task = _Task(Loss, Source.Params(), micro_batches=2)
  reported = task.TrainStep(NestedMap(class_weights=np.float32([1, 2, 3, 4]), x=X))
  assert (reported['loss'], float(task.vars.a)) == (75, -74)
  assert reported['rows'] == (4 if is_declared else 8)
  assert ('class_weights has 4, x has 8' in caplog.text) != is_declared


@pytest.mark.parametrize('fault', [lambda b: b * np.nan, lambda b: tf.sqrt(b - 1)])
@pytest.mark.parametrize('order', [1, -1])
def test_every_learner_is_applied_or_none(fault, order):
  learners = [learner.Learner.Params().Set(name=x, **_Sgd()) for x in ('good', 'bad')][::order]
  task = _Task(lambda theta, _: {'good': theta.a * 2, 'bad': fault(theta.b)}, learner=learners)
  task.TrainStep(NestedMap(x=X))
  assert (float(task.vars.a), float(task.vars.b)) == (1, 1)


def test_an_auxiliary_loss_trains_a_learner_of_any_name():
  def Loss(theta, _):
    py_utils.AddAuxLoss(3 * theta.b)
    return {'nll': 2 * theta.a}

  task = _Task(Loss, learner=learner.Learner.Params().Set(name='nll', **_Sgd()))
  assert task.FPropDefaultTheta(NestedMap(x=X))[0]['nll'][0] == 5
  reported = task.TrainStep(NestedMap(x=X))
  assert (reported['nll'], float(task.vars.a), float(task.vars.b)) == (5, -1, -2)


@pytest.mark.parametrize('xla', [False, True])
@pytest.mark.parametrize('recomputes', [False, True])
def test_reports_cross_a_loop_and_recomputation(xla, recomputes):
  def Looped(b):
    def Body(state):
      py_utils.AddAuxLoss(b * state.i)
      summary_utils.scalar('i', state.i)
      return NestedMap(i=state.i + 1)

    state = NestedMap(i=1.0)
    return (
      b * 0 + py_utils.WhileLoop(lambda state: state.i < 4, Body, state, maximum_iterations=5).i
    )

  def Loss(theta, _):
    return {
      'loss': theta.a * (py_utils.Recompute(Looped, theta.b) if recomputes else Looped(theta.b))
    }

  task = _Task(Loss, xla=xla)
  reported = task.TrainStep(NestedMap(x=X))
  assert (reported['loss'], reported['aux_loss'], reported['i']) == (4 + 6, 6, 2)
  assert (float(task.vars.a), float(task.vars.b)) == (1 - 4, 1 - 6)


def test_a_report_that_cannot_leave_its_loop_is_refused_by_name():
  def Loss(theta, _):
    def Body(i):
      py_utils.AddAuxLoss(theta.a * i, 'balance')
      return [i + 1]

    return {'loss': theta.b * tf.while_loop(lambda i: i < 3, Body, [tf.zeros([])])[0]}

  with pytest.raises(errors.NotSupportedError, match='balance is reported .*py_utils.WhileLoop'):
    _Task(Loss).TrainStep(NestedMap(x=X))


def test_a_loss_in_a_branch_is_refused_even_if_the_branch_is_not_taken():
  def Loss(theta, _):
    def Rare():
      py_utils.AddAuxLoss(theta.a * 2, 'balance')
      return theta.b * 2

    return {'loss': tf.cond(theta.a > 5, Rare, lambda: theta.b * 1)}

  with pytest.raises(errors.NotSupportedError, match='balance is reported inside'):
    _Task(Loss).TrainStep(NestedMap(x=X))


def test_a_summary_does_not_replace_a_metric_of_its_name():
  def Loss(theta, _):
    summary_utils.scalar('loss', 7 * theta.b)
    return {'loss': 2 * theta.a}

  reported = _Task(Loss).TrainStep(NestedMap(x=X))
  assert (reported['loss'], reported['summary/loss']) == (2, 7)


def test_each_iteration_draws_its_own_seed_eagerly_as_in_a_graph():
  def Draws():
    def Body(state):
      draw = tf.random.stateless_uniform([1], step_context.DrawSeed('layer'))
      return NestedMap(x=tf.concat([state.x[1:], draw], 0))

    with step_context.Evaluating(step_context.Clock()):
      return py_utils.WhileLoop(lambda state: state.x[0] < 0, Body, NestedMap(x=-tf.ones([3]))).x

  eager = Draws().numpy()
  assert len(set(eager)) == 3 and (tf.function(Draws, autograph=False)() == eager).numpy().all()


class Probe(base_layer.BaseLayer):
  def FProp(self, theta, x):
    summary_utils.scalar('mean', tf.reduce_mean(x))
    py_utils.AddAuxLoss(tf.reduce_max(x), 'peak')
    return x + 1


class Probed(Weights):
  def __init__(self, params):
    super().__init__(params)
    self.CreateChildren('probes', [Probe.Params().Set(name='same')] * 2)

  def FPropTower(self, theta, batch):
    x = batch.x
    for probe, weights_ in zip(self.probes, theta.probes, strict=True):
      x = probe.FProp(weights_, x)
    return {'loss': (theta.a, 1.0)}, {}


def test_reports_are_named_by_the_path_of_their_layer():
  task = Probed.Params().Set(name='task').Instantiate()
  summaries = {'probes[0]/mean': 7.5, 'probes[1]/mean': 8.5}
  losses = {'probes[0]/peak': 15, 'probes[1]/peak': 16}
  with py_utils.CollectOutputs() as outputs:
    assert task(NestedMap(x=X))[0]['loss'][0] == 32
  assert (outputs.summaries, outputs.aux_losses) == (summaries, losses)
  logged = task.TrainStep(NestedMap(x=X))
  assert logged.items() >= (summaries | losses | {'mean': 8, 'aux_loss': 31, 'loss': 32}).items()


def test_each_layer_of_a_recomputed_stack_logs_its_own_summary():
  class Entropy(batch_major_attention.MultiHeadedAttention):
    def AttenProbs(self, theta, logits):
      summary_utils.scalar('peak', tf.reduce_max(logits))
      return super().AttenProbs(theta, logits)

  p = batch_major_attention.StackedTransformerLayers.Params().Set(
    name='stack', num_layers=2, mdl_dim=2, hidden_dim=2, num_atten_heads=1, recompute=True
  )
  p.transformer_layer_params_tpl.tr_atten_tpl.atten_tpl = Entropy.Params()
  with py_utils.CollectOutputs() as outputs:
    p.Instantiate()(X[None])
  assert list(outputs.summaries) == [f'x_layers[{i}].self_atten.atten/peak' for i in range(2)]


@pytest.mark.parametrize('reads_static_sizes', [False, True])
def test_batches_of_other_sizes_share_a_trace_and_the_moving_averages(reads_static_sizes):
  traces = []

  def Loss(theta, batch):
    traces.append(batch.x.shape[0])
    return {'loss': theta.a * (batch.x.shape[0] / batch.x.shape[0] if reads_static_sizes else 1)}

  task = _Task(Loss, ema_decay=0.5)
  average = 1.0
  for step, rows in enumerate((2, 3, 2, 3)):
    task.TrainStep(NestedMap(x=X[:rows]))
    average += (1 - min(0.5, (1 + step) / (10 + step))) * (-step - average)
  assert [rows for rows in traces if rows or not reads_static_sizes] == (
    [2, 3] if reads_static_sizes else [None]
  )
  assert float(next(iter(task._stepper._state.averages.values()))) == pytest.approx(average)
  assert task.global_step == 4


def test_the_gradients_are_a_pure_function_of_weights_batch_step_and_seed():
  class Noisy(Weights):
    def _CreateLayerVariables(self):
      super()._CreateLayerVariables()
      self.CreateChild('norm', layers.BatchNormLayer.Params().Set(dim=2))
      self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=0.5))

    def FPropTower(self, theta, batch):
      x = self.dropout.FProp(theta.dropout, self.norm.FProp(theta.norm, batch.x) + 1)
      step = tf.cast(py_utils.GetGlobalStep(), tf.float32)
      return {'loss': (tf.reduce_sum(x) * theta.a**2 * step, 1.0)}, {}

  task = Noisy.Params().Set(name='task').Instantiate()
  before = {name: var.numpy() for name, var in weights.ByName(task.vars).items()}

  @tf.function(autograph=False)
  def Gradient(a, step, seed):
    shard = shards.Shard(NestedMap(x=tf.constant(X)), seed, 1.0)
    values = {name: tf.constant(x) for name, x in before.items()} | {'task/a/var': a}
    sums = forward.Gradients(task, [['task/a/var']], values, shard, step_context.Clock(step), 1.0)
    return sums.grads[0]['task/a/var']

  def At(a=1.0, step=1, seed=0):
    return float(Gradient(tf.constant(a), tf.constant(step), tf.constant([seed, 0], tf.int64)))

  assert At() == At() != At(seed=1)
  assert At(a=3.0) == pytest.approx(3 * At()) and At(step=2) == pytest.approx(2 * At())
  assert all((var.numpy() == before[name]).all() for name, var in weights.ByName(task.vars).items())


class Clocked(toy.ToyTask):
  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('ramp', schedule.WarmupHoldDecay.Params().Set(decay_fraction=1.0))
    self._variable = py_utils.GetOrCreateGlobalStepVar()

  def _Times(self):
    steps = py_utils.GetGlobalStep(), self.global_step, self._variable + 0
    return {f'step_{i}': x for i, x in enumerate(steps)} | {'ramp': self.ramp.Value()}

  def ComputeLoss(self, theta, logits, batch):
    reported, _ = super().ComputeLoss(theta, logits, batch)
    return reported | {name: (x, 1.0) for name, x in self._Times().items()}, {}

  def DecodeWithTheta(self, theta, batch):
    return {f'decoded_{name}': x for name, x in self._Times().items()}

  def CreateDecoderMetrics(self):
    return {f'decoded_{x}': metrics.AverageMetric() for x in ('step_0', 'step_1', 'step_2', 'ramp')}

  def PostProcessDecodeOut(self, out, measured):
    for name, metric in measured.items():
      metric.Update(out[name])

  def ReadOut(self, out):
    return [[zoo.core.codec_task.Prediction(' '.join(f'{x:g}' for x in out.values()))]]


@model_registry.RegisterSingleTaskModel
class Timed(toy.Toy):
  def Task(self):
    p = super().Task().Set(cls=Clocked)
    p.train.Set(summary_interval_steps=1, save_interval_steps=6)
    return p


def test_training_evaluation_decoding_and_predicting_see_one_step(corpus, tmp_path, monkeypatch):
  monkeypatch.setattr('zoo.core.config.json_form.Survives', lambda params: False)
  outside = int(py_utils.GetGlobalStep())
  result = zoo.Train(Timed, tmp_path, data_dir=corpus)
  steps = [[row[f'step_{i}'] for i in range(3)] for row in toy.Rows(tmp_path)]
  assert steps == [[step] * 3 for step in range(12)]
  assert [row['ramp'] for row in toy.Rows(tmp_path)] == pytest.approx(1 - np.arange(12) / 12)
  assert {x for name, x in result.scores.items() if 'step_' in name} == {12}
  assert (result.scores['ramp'], result.scores['decoded_ramp']) == (0, 0)
  halfway = f'task.eval.load_checkpoint_from:{tmp_path}/train/ckpt-00000006'
  assert zoo.Predictor(tmp_path, overrides=halfway)('abc') == '6 6 6 0.5'
  assert py_utils.GetGlobalStep() == outside


def test_only_a_loss_that_is_declared_a_mean_over_rows_is_split():
  class Renamed(embedding.Embedder):
    pass

  class Contrastive(embedding.Embedder):
    def ComputeLoss(self, theta, predictions, input_batch):
      raise NotImplementedError

  class Declared(Contrastive):
    LOSS_IS_MEAN_OVER_ROWS = True

  tasks = embedding.Embedder, Renamed, Declared, Contrastive, zoo.core.codec_task.CodecTask
  assert [each.Params().train.split_across_cores for each in tasks] == [True] * 3 + [False] * 2


@pytest.mark.parametrize('count', [1, 2, 4])
def test_an_auxiliary_loss_does_not_depend_on_the_cores(cores, count):
  def Loss(theta, batch):
    py_utils.AddAuxLoss(theta.a * tf.math.reduce_variance(batch.x))
    return {'loss': theta.b}

  cores(count)
  assert _Task(Loss, split_across_cores=True).TrainStep(NestedMap(x=X))['aux_loss'] == X.var()


@pytest.mark.slow
def test_a_resume_gives_no_advice_on_lanes_if_batches_cannot_be_cut(corpus, tmp_path, cores, capfd):
  cores(2)
  first = 'task.hidden.batch_norm:True;train.max_steps:1'
  zoo.Train(toy.Toy, tmp_path, data_dir=corpus, overrides=first)
  zoo.Train(logdir=tmp_path, overrides='train.max_steps:2')
  told = capfd.readouterr().err
  assert 'Resuming' in told and 'num_lanes' not in told


def test_a_run_from_two_cores_resumes_on_one_to_the_same_bits(corpus, tmp_path, cores, capfd):
  cores(2)
  zoo.Train(toy.Toy, tmp_path / 'whole', data_dir=corpus)
  zoo.Train(toy.Toy, tmp_path / 'moved', data_dir=corpus, overrides='train.max_steps:4')
  cores(1)
  zoo.Train(logdir=tmp_path / 'moved', overrides='train.max_steps:12')
  assert 'cut into 2 parts, as when the run began' in capfd.readouterr().err
  weights_ = [
    {name: x for name, x in toy.Tensors(tmp_path / run).items() if '/var' in name}
    for run in ('whole', 'moved')
  ]
  toy.AssertSameBits(*weights_)


@pytest.mark.parametrize(
  'metric, minimize',
  [(x, False) for x in ('mrr', 'ndcg', 'ndcg_at_10', 'iou', 'mean_iou', 'exact_match', 'error_f1')]
  + [(x, True) for x in ('mismatch_rate', 'wer', 'log_pplx', 'bits_per_byte', 'match_loss', 'mse')],
)
def test_the_direction_of_a_usual_metric(metric, minimize):
  stopper, standing = early_stop.EarlyStop.Params().Instantiate(), early_stop.Standing()
  for step, score in enumerate([0.2, 0.8]):
    standing = stopper.Record(standing, metric, score, step, keep=1)
  assert standing.best_steps == [0 if minimize else 1]


def test_the_direction_of_any_other_metric_must_be_given():
  p = early_stop.EarlyStop.Params()
  with pytest.raises(errors.BadValueError, match='lower or a higher fluency.*minimize'):
    p.Instantiate().Minimizes('fluency')
  assert p.Instantiate().Minimizes('fluency', has_ranked=True)
  p.metric_history.minimize = False
  assert not p.Instantiate().Minimizes('fluency')
