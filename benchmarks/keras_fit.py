"""Fine-tunes all-MiniLM-L6-v2 with Keras's `fit`, and prints the figures of docs/keras.md.

python benchmarks/keras_fit.py BANKING77

BANKING77 holds `train_10.csv` and `test.csv`. Test is scored once, by a new process that has only
the `.keras` file.
"""

import csv
import multiprocessing
import pathlib
import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf

from zoo import KerasLayer, pretrained

_SOURCE = 'sentence-transformers/all-MiniLM-L6-v2'
_EPOCHS, _BATCH_SIZE, _LEARNING_RATE = 5, 16, 2e-4


def _Read(path: pathlib.Path) -> tuple[list[str], np.ndarray]:
  """The texts, and the number of each one's class in alphabetical order."""
  with path.open(newline='', encoding='utf-8') as stream:
    rows = list(csv.DictReader(stream))
  _, labels = np.unique([row['category'] for row in rows], return_inverse=True)
  return [row['text'] for row in rows], labels


def _Examples(encoder: KerasLayer, path: pathlib.Path) -> tf.data.Dataset:
  """Rows of their own lengths, so that each batch is padded only to its longest."""
  texts, labels = _Read(path)
  batch = encoder.Preprocess(texts)
  rows = tf.data.Dataset.from_tensor_slices((batch['ids'], batch['paddings'] == 0, labels))
  return rows.map(lambda ids, real, label: ((ids[real], real[real]), label))


def _Train(data: pathlib.Path, saved: pathlib.Path) -> None:
  keras.utils.set_random_seed(0)
  encoder = KerasLayer(pretrained.Load(_SOURCE).encoder, name='encoder')
  ids, real = keras.Input([None], dtype='int32'), keras.Input([None], dtype='bool')
  mean = keras.layers.GlobalAveragePooling1D()(encoder(ids, mask=real))
  model = keras.Model([ids, real], keras.layers.Dense(77)(keras.layers.LayerNormalization()(mean)))

  examples = _Examples(encoder, data / 'train_10.csv')
  batches = examples.shuffle(len(examples)).padded_batch(_BATCH_SIZE)
  schedule = keras.optimizers.schedules.CosineDecay(
    0.0, (_EPOCHS - 1) * len(batches), warmup_target=_LEARNING_RATE, warmup_steps=len(batches)
  )
  loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
  model.compile(keras.optimizers.Adam(schedule), loss, metrics=['accuracy'])
  before = [each.numpy() for each in encoder.trainable_weights]
  model.fit(batches, epochs=_EPOCHS, shuffle=False, verbose=2)
  pairs = zip(before, encoder.trainable_weights, strict=True)
  moved = sum((old != new.numpy()).any() for old, new in pairs)
  print(f"{moved} of the encoder's {len(before)} weights moved.", flush=True)
  model.save(saved)


def _Test(data: pathlib.Path, saved: pathlib.Path) -> None:
  model = keras.saving.load_model(saved)
  examples = _Examples(model.get_layer('encoder'), data / 'test.csv')
  batches = examples.bucket_by_sequence_length(
    lambda inputs, _: tf.size(inputs[0]), [10, 13, 16, 24, 40], [64] * 6
  )
  _, accuracy = model.evaluate(batches, verbose=0)
  commonest = np.bincount(_Read(data / 'test.csv')[1]).max() / len(examples)
  print(f'Accuracy {accuracy:.1%} on {len(examples):,} texts; one class gives {commonest:.1%}.')


if __name__ == '__main__':
  with tempfile.TemporaryDirectory() as folder:
    for stage in (_Train, _Test):
      paths = pathlib.Path(sys.argv[1]), pathlib.Path(folder, 'model.keras')
      process = multiprocessing.get_context('spawn').Process(target=stage, args=paths)
      process.start()
      process.join()
      if process.exitcode:
        sys.exit(1)
