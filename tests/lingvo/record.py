"""Writes `recorded.json`. Run it with the Python of an environment that has Lingvo 0.14.2."""

import json
import pathlib
import tempfile

import cases
import numpy as np
from lingvo import compat as tf
from lingvo.core import cluster_factory, py_utils


class _GraphKit(cases.Kit):
  """Weights get their values once there is a session."""

  def Assign(self):
    pass


def _Stored(x):
  x = np.asarray(x)
  if x.dtype.kind == 'f':
    return np.vectorize(lambda value: float(f'{value:.7g}'), otypes=[float])(x).tolist()
  return np.char.decode(x.astype(bytes)).tolist() if x.dtype.kind in 'OS' else x.tolist()


def _Record(name):
  print(name)
  kit = _GraphKit('lingvo', pathlib.Path(tempfile.mkdtemp()))
  with tf.Graph().as_default(), cluster_factory.SetEval(True), tf.Session() as session:
    py_utils.GetOrCreateGlobalStepVar()
    results = tf.nest.flatten(cases.CASES[name](kit))
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    for variable in kit.variables.values():
      variable.load(cases.Values(variable.name, variable.shape))
    results = session.run([tf.convert_to_tensor(x) for x in results if x is not None])
  return {'variables': sorted(kit.variables), 'results': [_Stored(x) for x in results]}


if __name__ == '__main__':
  tf.flags.FLAGS.mark_as_parsed()
  lines = [f'"{name}": {json.dumps(_Record(name))}' for name in cases.CASES]
  pathlib.Path(__file__).with_name('recorded.json').write_text('{\n' + ',\n'.join(lines) + '\n}\n')
