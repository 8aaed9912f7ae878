"""Compares a translation model with its CTranslate2 exports: greedy outputs, BLEU and speed.

python benchmarks/export.py LOGDIR SOURCES REFERENCES
"""

import sys
import tempfile
import time

from zoo.core.system import process

process.Tune()

import ctranslate2  # noqa: E402
import sacrebleu  # noqa: E402
import sentencepiece  # noqa: E402

import zoo  # noqa: E402
from zoo import trainer  # noqa: E402
from zoo.core import data  # noqa: E402

REPEATS = 3


def Timed(translate, sources):
  """The outputs, and the seconds of the fastest pass."""
  seconds = []
  for _ in range(REPEATS):
    start = time.perf_counter()
    outputs = translate(sources)
    seconds.append(time.perf_counter() - start)
  return outputs, min(seconds)


def Exported(logdir, folder, quantization):
  flags = ['--mode=export', '--format=ctranslate2', f'--quantization={quantization}']
  if status := trainer.Main([f'--logdir={logdir}', f'--output={folder}', *flags]):
    sys.exit(status)
  pieces = sentencepiece.SentencePieceProcessor(f'{folder}/tokenizer.model')
  model = ctranslate2.Translator(folder, inter_threads=process.NumCores(), intra_threads=1)

  def Translate(sources):
    tokens = pieces.encode(list(map(data.OneLine, sources)), out_type=str)
    results = model.translate_batch(tokens, beam_size=1, max_batch_size=64)
    # The recipe's limit, which the engine cannot apply to each line by itself.
    cut = [
      x.hypotheses[0][: 2 * (len(row) + 1) + 10] for x, row in zip(results, tokens, strict=True)
    ]
    return [data.OneLine(pieces.decode(each)) for each in cut]

  return Translate


def Main(logdir, *paths):
  records = data.AlignedText.Params().Set(files=paths).Instantiate().Records(data.Location(''))
  sources, references = zip(*(each.fields for each in records), strict=True)
  results = {'paramzoo': Timed(zoo.Predictor(logdir, beam_size=1), sources)}
  with tempfile.TemporaryDirectory() as folder:
    for kind in ('float32', 'int8'):
      results[f'CTranslate2, {kind}'] = Timed(Exported(logdir, folder, kind), sources)
  for name, (outputs, seconds) in results.items():
    same = sum(a == b for a, b in zip(outputs, results['paramzoo'][0], strict=True))
    bleu = sacrebleu.corpus_bleu(outputs, [references]).score
    rate = len(sources) / seconds
    print(f'{name:22} {same:,} of {len(sources):,} the same  BLEU {bleu:.2f}  {rate:,.0f} lines/s')


if __name__ == '__main__':
  Main(*sys.argv[1:])
