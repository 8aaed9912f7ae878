"""Fixtures that the whole suite shares."""

import os
import pathlib
import signal

import hypothesis
import pytest

from zoo.core.system import loading, process

os.environ.setdefault('TF_CPP_MIN_LOG_LEVEL', '2')

tf = loading.Import('tensorflow')  # As the trainer does, with a garbage collector that rests more.
with process.Silenced():
  # Virtual devices for the tests of replicas. They must be made before TensorFlow's first op.
  tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices('CPU')[0], [tf.config.LogicalDeviceConfiguration()] * 2
  )
# A shell ignores Ctrl-C for a job in the background, and the tests of Ctrl-C would then hang.
signal.signal(signal.SIGINT, signal.default_int_handler)
hypothesis.settings.register_profile(
  'seeded', derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile('seeded')


@pytest.fixture(scope='session')
def shared():
  """The folder of public data and of values that other programs recorded."""
  if not os.environ.get('ZOO_TEST_DATA'):
    pytest.skip('Set ZOO_TEST_DATA to the folder of reference data.')
  return pathlib.Path(os.environ['ZOO_TEST_DATA']).resolve()


@pytest.fixture(scope='session', autouse=True)
def _private_cache(tmp_path_factory):
  with pytest.MonkeyPatch.context() as patch:
    patch.setenv('ZOO_CACHE_DIR', str(tmp_path_factory.mktemp('cache')))
    yield


@pytest.fixture(autouse=True)
def _no_seed_from_another_test():
  from zoo.core.graph import weights

  weights.default_factory.set(weights.RandomValues())


@pytest.fixture(scope='session')
def corpus(tmp_path_factory):
  """The data of `toy.Toy`."""
  from tests import toy

  return toy.WriteCorpus(tmp_path_factory.mktemp('corpus'))


@pytest.fixture
def run_trainer(capfd):
  """Runs the command line in this process, checks its status, and returns its output."""
  from zoo import trainer

  def Run(*flags, status=0):
    capfd.readouterr()
    code, printed = trainer.Main(flags), capfd.readouterr()
    assert code == status, printed.err
    return printed

  return Run
