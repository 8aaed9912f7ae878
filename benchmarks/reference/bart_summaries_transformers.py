"""Records Transformers' summaries of 10 XQuAD passages. It needs PyTorch and Transformers.

python benchmarks/reference/bart_summaries_transformers.py xquad.en.json summaries.json [MODEL]
"""

import json
import pathlib
import sys

import transformers

_PASSAGES = 10


def Main(xquad: str, output: str, name: str = 'facebook/bart-large-cnn') -> None:
  articles = json.loads(pathlib.Path(xquad).read_bytes())['data'][:_PASSAGES]
  passages = [each['paragraphs'][0]['context'] for each in articles]
  tokenizer = transformers.AutoTokenizer.from_pretrained(name)
  model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
  ids = [model.generate(**tokenizer(each, return_tensors='pt'))[0] for each in passages]
  summaries = [tokenizer.decode(each, skip_special_tokens=True) for each in ids]
  record = {'model': name, 'passages': passages, 'summaries': summaries}
  pathlib.Path(output).write_text(json.dumps(record, indent=1))


if __name__ == '__main__':
  Main(*sys.argv[1:])
