"""Sources, and the readers of safetensors and of Flax's files."""

import gzip
import json

import huggingface_hub
import msgpack
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

from zoo.core import errors
from zoo.core.importing import flax
from zoo.core.importing.readers import Safetensors
from zoo.core.importing.source import Source

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


def Inline(array, code=1):
  return msgpack.ExtType(code, msgpack.packb((array.shape, array.dtype.name, array.tobytes())))


def WriteIndex(folder, weight_map):
  (folder / 'model.safetensors.index.json').write_text(json.dumps({'weight_map': weight_map}))


def test_safetensors_in_shards_and_in_any_precision(tmp_path):
  dtypes = {'a': np.float32, 'b': np.float16, 'c': tf.bfloat16.as_numpy_dtype}
  for name, dtype in dtypes.items():
    safetensors.numpy.save_file({name: MATRIX.astype(dtype)}, tmp_path / f'{name}.safetensors')
  WriteIndex(tmp_path, {name: f'{name}.safetensors' for name in dtypes})
  reader = Safetensors(Source(tmp_path))
  assert reader.shapes == dict.fromkeys(dtypes, (2, 3))
  for name in dtypes:
    np.testing.assert_array_equal(np.float32(reader.Get(name)), MATRIX)


@pytest.mark.parametrize(
  'shard, message', [('lost.safetensors', 'has no lost'), ('../a.safetensors', 'outside its')]
)
def test_a_bad_index(tmp_path, shard, message):
  WriteIndex(tmp_path, {'a': shard})
  with pytest.raises(errors.UserError, match=message):
    Safetensors(Source(tmp_path))


def test_truncated_safetensors(tmp_path):
  (tmp_path / 'model.safetensors').write_bytes(safetensors.numpy.save({'a': MATRIX})[:-1])
  with pytest.raises(errors.BadValueError, match='cut short'):
    Safetensors(Source(tmp_path))


def test_pickles_are_refused(tmp_path):
  (tmp_path / 'pytorch_model.bin').write_bytes(b'\x80\x02}q\x00.')
  with pytest.raises(errors.NotSupportedError, match='never loaded'):
    Safetensors(Source(tmp_path))
  assert not flax.IsCheckpoint(tmp_path / 'pytorch_model.bin')


def test_a_source_that_is_not_there(tmp_path, monkeypatch):
  with pytest.raises(errors.NotFoundError, match='There is no folder'):
    Source(tmp_path / 'absent')

  def Unreachable(*_, **__):
    raise huggingface_hub.errors.LocalEntryNotFoundError('No connection.')

  monkeypatch.setattr(huggingface_hub, 'hf_hub_download', Unreachable)
  with pytest.raises(errors.NotFoundError, match='No connection.\nCheck the name and the network'):
    Source('someone/model').Json('config.json')


@pytest.mark.parametrize('content', ['{"a": 1', '[1]'])
def test_bad_json(tmp_path, content):
  (tmp_path / 'config.json').write_text(content)
  with pytest.raises(errors.BadValueError, match='config.json'):
    Source(tmp_path).Json('config.json')


def test_flax_arrays_scalars_and_chunks(tmp_path):
  chunked = {
    '__msgpack_chunked_array__': True,
    'shape': {'0': 2, '1': 3},
    'chunks': {'0': Inline(MATRIX.ravel()[:4]), '1': Inline(MATRIX.ravel()[4:])},
  }
  tree = {
    'params': {'whole': Inline(MATRIX), 'large': chunked, 'empty': {}, 'nothing': None},
    'step': Inline(np.int32(3), code=3),
    'epoch': 2,
  }
  (tmp_path / 'file').write_bytes(msgpack.packb(tree))
  reader = flax.Reader(tmp_path / 'file')
  np.testing.assert_equal(
    {name: reader.Get(name) for name in reader.shapes},
    {'params/whole': MATRIX, 'params/large': MATRIX, 'step': 3, 'epoch': 2},
  )


def test_an_array_is_read_from_the_checkpoints_own_folder_wherever_it_was_written(tmp_path):
  spec = {
    'driver': 'zarr',
    'dtype': 'float32',
    'kvstore': {'driver': 'gfile', 'path': str(tmp_path / 'before_the_move/w') + '/'},
    'metadata': {'chunks': [2, 3], 'compressor': {'id': 'gzip'}, 'shape': [2, 3]},
  }
  (tmp_path / 'checkpoint').write_bytes(msgpack.packb({'optimizer': {'w': spec}}))
  (tmp_path / 'w').mkdir()
  (tmp_path / 'w/0.0').write_bytes(gzip.compress(MATRIX.tobytes()))
  np.testing.assert_array_equal(flax.Reader(tmp_path).Get('w'), MATRIX)


def test_the_folder_that_t5x_wrote(shared):
  folder = shared / 'reference/t5x/tiny_t5/checkpoint_1'
  reader, chunk = flax.Reader(folder), folder / 'state.param_states.kernel/0.0'
  np.testing.assert_equal(
    {name: reader.Get(name) for name in reader.shapes},
    {
      'state/param_states/bias': np.ones(5),
      'state/param_states/kernel': np.frombuffer(gzip.decompress(chunk.read_bytes())).reshape(
        10, 5
      ),
      'state/param_states/step': 1,
      'state/step': 1,
    },
  )
