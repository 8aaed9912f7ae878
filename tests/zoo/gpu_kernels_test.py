"""The graphs that a GPU would get hold only ops that TensorFlow's registry has GPU kernels for."""

import functools

import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels

from zoo import model_registry
from zoo._commands import checking
from zoo.core.graph import step_context, stored
from zoo.core.testing import models
from zoo.core.training import cluster, inference, loss_scale, optimizer_state, step

pytestmark = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason='It has no GPU kernels.')

SAMPLING = 'task.decode.search:Sampling;task.decode.search.top_k:5;task.decode.search.top_p:0.9'
CASES = [
  *((key, '') for key in checking.FAMILIES.values()),
  ('lm.text.LlamaTiny', f'{SAMPLING};task.fprop_dtype:bfloat16'),
  (
    'mt.parallel.TransformerTiny',
    'task.fprop_dtype:float16;task.decode.rules.no_repeat_ngram_size:2',
  ),
  ('lm.shakespeare.CharExperts', ''),
  ('mt.parallel.RnmtTiny', ''),
  ('image.folders.VitTiny', ''),
  ('asr.finetune.WhisperTinyLora', 'task.decode.timestamps:True'),
  ('asr.finetune.Wav2Vec2Base', ''),
]


@functools.cache
def _Kernels(op_type):
  registered = kernels.get_registered_kernels_for_op(op_type).kernel
  return [each for each in registered if each.device_type in ('GPU', 'DEFAULT')]


def _HasGpuKernel(op):
  def Allows(constraint):
    value, allowed = op.node_def.attr[constraint.name], constraint.allowed_values.list
    if allowed.s:
      return value.s in allowed.s
    return set(value.list.type if value.HasField('list') else [value.type]) <= set(allowed.type)

  return any(all(map(Allows, kernel.constraint)) for kernel in _Kernels(op.type))


def _Needed(graph):
  """The ops that a function runs, with those of its loops and branches."""
  seen, pending = set(), [*(x.op for x in graph.outputs), *graph.control_outputs]
  while pending:
    if (op := pending.pop()) not in seen:
      seen.add(op)
      pending += [*(x.op for x in op.inputs), *op.control_inputs]
      yield op
      for called in stored._FunctionsOf(op.node_def):
        yield from _Needed(graph._get_function(called.name).graph)


def _OnHost(graph):
  return {
    f'{op.type}({", ".join(x.dtype.name for x in op.inputs)})'
    for op in _Needed(graph)
    if not (op.type in ('Placeholder', 'Const') or _HasGpuKernel(op))
  }


def _Graphs(key, overrides, folder, monkeypatch):
  """Those of the gradients, the update and decoding, traced as they are where there is a GPU."""
  run = models.SampleRun(models.Shrunk(model_registry.GetClass(key)), overrides, str(folder))
  run.Input(run.Outline(), 'Train').PrepareCodec()
  task = run.NewTask()
  source, alone = run.Input(task, 'Train'), cluster.Cluster()
  batch = next(source.TrainingBatches(0, None, False)).features
  layout = step.BatchLayout(source.Signature(batch), source.BatchSchema())
  graphs, trace = [], stored.Function._Trace

  def Noting(self, fn):
    with monkeypatch.context() as patch:
      patch.setattr(tf.config, 'get_visible_devices', lambda _: ['GPU'])
      trace(self, fn)
    graphs.append(self._keep.graph)

  monkeypatch.setenv('ZOO_STORE_GRAPHS', '0')
  monkeypatch.setattr(stored.Function, '_Trace', Noting)
  take = step.TrainStep(task, alone, layout, optimizer_state.OptimizerState(task, alone), lanes=1)
  take(batch, step_context.Clock(), loss_scale.LossScale())
  dev = run.Input(task, 'Dev')
  inference.EvalFunction(task.Decode, dev.Signature(next(dev.EvalBatches(1)).features))
  return graphs


@pytest.mark.slow
@pytest.mark.parametrize('key, overrides', CASES)
def test_training_and_decoding_stay_on_the_gpu(key, overrides, tmp_path, monkeypatch):
  graphs = _Graphs(key, overrides, tmp_path, monkeypatch)
  assert [sorted(_OnHost(graph)) for graph in graphs] == [[], [], []]


@pytest.mark.slow
def test_a_stop_string_is_the_one_reason_to_call_python(tmp_path, monkeypatch):
  graphs = _Graphs('lm.text.LlamaTiny', "task.decode.stop:['.']", tmp_path, monkeypatch)
  assert list(map(_OnHost, graphs)) == [set(), set(), {'PyFunc(int32)'}]
