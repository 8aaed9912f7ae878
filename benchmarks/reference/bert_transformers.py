"""Records what Transformers computes with BERT models. It needs torch and transformers, not zoo.

  python benchmarks/reference/bert_transformers.py logits OUT_DIR
  python benchmarks/reference/bert_transformers.py tags OUT_DIR --squad xquad.en.json
  python benchmarks/reference/bert_transformers.py answers OUT_DIR --squad xquad.en.json

`bert_compare.py` holds paramzoo to the results. `logits` also writes `transformers_logits.json`,
the sample that tests/tasks/bert keeps.
"""

import argparse
import json
import pathlib
import re

import numpy as np
import torch
import transformers

SENTIMENT = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english'
MODELS = {
  'google-bert/bert-base-uncased': 'AutoModelForMaskedLM',
  'FacebookAI/roberta-base': 'AutoModelForMaskedLM',
  'distilbert/distilbert-base-uncased': 'AutoModelForMaskedLM',
  SENTIMENT: 'AutoModelForSequenceClassification',
  'cross-encoder/ms-marco-MiniLM-L6-v2': 'AutoModelForSequenceClassification',
}
PAIRS = [
  ['Où est the Eiffel Tower?', 'It stands in Paris, unmistakably, since 1889.'],
  ['Hello', 'Hi!'],
  ["Don't  stop", '東京 is 6½ hours away'],
]
TAGGER = 'dslim/bert-base-NER'
READER = 'distilbert/distilbert-base-cased-distilled-squad'
SAMPLED_COLUMNS = 3


def Load(name, kind):
  model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32).eval()
  return transformers.AutoTokenizer.from_pretrained(name), model


def Paragraphs(squad):
  return [
    each for article in json.loads(squad.read_bytes())['data'] for each in article['paragraphs']
  ]


def RecordLogits(out, _):
  """The logits at the unpadded positions of one padded batch."""
  whole, sample = {}, {}
  for name, kind in MODELS.items():
    tokenizer, model = Load(name, kind)
    batch = tokenizer(*map(list, zip(*PAIRS, strict=True)), padding=True, return_tensors='pt')
    real, logits = batch['attention_mask'].bool(), model(**batch).logits
    whole[name] = logits = (logits[real] if logits.ndim == 3 else logits).numpy()
    stride = max(1, logits.shape[1] // SAMPLED_COLUMNS + 1) if logits.shape[1] > 2 else 1
    sample[name] = {
      'ids': batch['input_ids'][real].tolist(),
      'stride': stride,
      'logits': logits[:, ::stride].astype(float).round(4).tolist(),
    }
  np.savez(out / 'logits.npz', **whole)
  (out / 'transformers_logits.json').write_text(
    json.dumps({'pairs': PAIRS, 'models': sample}) + '\n'
  )


def RecordTags(out, squad):
  """The tag at each word's first token, for the first sentence of 200 passages."""
  tokenizer, model = Load(TAGGER, 'AutoModelForTokenClassification')
  rows = []
  for paragraph in Paragraphs(squad)[:200]:
    words = re.findall(r'\w+|[^\w\s]', re.split(r'(?<=[a-z]\.) ', paragraph['context'])[0])
    batch = tokenizer(words, is_split_into_words=True, return_tensors='pt')
    best, owners = model(**batch).logits[0].argmax(-1).tolist(), batch.word_ids()
    kept = sorted(set(owners) - {None})
    tags = [model.config.id2label[best[owners.index(i)]] for i in kept]
    rows.append([' '.join(words[i] for i in kept), ' '.join(tags)])
  (out / 'tags.json').write_text(json.dumps(rows))


def RecordAnswers(out, squad):
  """The span of up to 30 tokens with the greatest sum of logits, in windows of 384 tokens."""
  tokenizer, model = Load(READER, 'AutoModelForQuestionAnswering')
  rows = []
  for paragraph in Paragraphs(squad):
    passage = paragraph['context']
    for each in paragraph['qas']:
      windows = tokenizer(
        each['question'].strip(),
        passage,
        truncation='only_second',
        max_length=384,
        stride=128,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
      )
      spans = []
      for i, (ids, offsets) in enumerate(
        zip(windows.input_ids, windows.offset_mapping, strict=True)
      ):
        result = model(input_ids=torch.tensor([ids]))
        starts, ends = result.start_logits[0].tolist(), result.end_logits[0].tolist()
        inside = [j for j, text in enumerate(windows.sequence_ids(i)) if text == 1]
        spans += [
          (starts[a] + ends[b], offsets[a][0], offsets[b][1])
          for k, a in enumerate(inside)
          for b in inside[k : k + 30]
        ]
      _, start, stop = max(spans)
      rows.append(
        [each['question'], passage, [x['text'] for x in each['answers']], passage[start:stop]]
      )
  (out / 'answers.json').write_text(json.dumps(rows))


def Main():
  jobs = {'logits': RecordLogits, 'tags': RecordTags, 'answers': RecordAnswers}
  parser = argparse.ArgumentParser(description=__doc__)
  parser.add_argument('what', choices=jobs)
  parser.add_argument('out', type=pathlib.Path)
  parser.add_argument('--squad', type=pathlib.Path)
  args = parser.parse_args()
  args.out.mkdir(parents=True, exist_ok=True)
  with torch.inference_mode():
    jobs[args.what](args.out, args.squad)


if __name__ == '__main__':
  Main()
