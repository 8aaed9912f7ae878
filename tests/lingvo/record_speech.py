"""Writes `recorded_speech.json`. Run it with the Python of an environment with Lingvo 0.14.2.

Set TF_ENABLE_ONEDNN_OPTS=0. Otherwise its TensorFlow takes `a * sigmoid(b)`, for two halves of one
tensor, to be a swish, and gives wrong values for the gated convolutions.
"""

import json
import pathlib

import cases
import record
import speech_cases
from lingvo import compat as tf

if __name__ == '__main__':
  tf.flags.FLAGS.mark_as_parsed()
  cases.CASES.update(speech_cases.CASES)
  lines = [f'"{name}": {json.dumps(record._Record(name))}' for name in speech_cases.CASES]
  path = pathlib.Path(__file__).with_name('recorded_speech.json')
  path.write_text('{\n' + ',\n'.join(lines) + '\n}\n')
