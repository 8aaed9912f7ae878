"""The reference work on OpenNMT-tf. Install `OpenNMT-tf[tensorflow]` and `setuptools<80`."""

import os
import tempfile

import harness
import opennmt
import tensorflow as tf


def Main() -> None:
  tf.config.threading.set_intra_op_parallelism_threads(len(os.sched_getaffinity(0)))
  rates = dict.fromkeys(('dropout', 'attention_dropout', 'ffn_dropout'), harness.DROPOUT)
  tied = opennmt.models.EmbeddingsSharingLevel.ALL
  model = opennmt.models.Transformer(
    num_layers=harness.LAYERS,
    num_units=harness.WIDTH,
    num_heads=harness.HEADS,
    ffn_inner_dim=harness.HIDDEN,
    share_embeddings=tied,
    **rates,
  )
  with tempfile.NamedTemporaryFile('w') as words:
    print(*range(harness.VOCAB - 1), sep='\n', file=words, flush=True)  # It adds an unknown word.
    model.initialize(
      dict.fromkeys(('source_vocabulary', 'target_vocabulary'), words.name),
      {'label_smoothing': harness.SMOOTHING, 'average_loss_in_time': True},
    )
  adam = opennmt.optimizers.make_optimizer('Adam', harness.RATE)

  def Side(ids: tf.Tensor) -> dict[str, tf.Tensor]:
    return {'ids': ids, 'length': tf.reduce_sum(tf.cast(ids > 0, tf.int32), axis=1)}

  @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int64)] * 3)
  def Step(source: tf.Tensor, target: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    return model.train(Side(source), {**Side(target), 'ids_out': labels}, adam)

  harness.Train('training', lambda *batch: float(Step(*batch)))


if __name__ == '__main__':
  Main()
