"""How each figure of the catalog is measured."""

from collections.abc import Sequence
from typing import NamedTuple


class Trial(NamedTuple):
  """A registered model's trial.

  Attributes:
    data: A key of `public_data.DATA_SETS`.
    metric: The score that the catalog shows.
    scored: The data set to score after training. For a pretrained model that is scored as it is,
      the files to evaluate on.
    published: The figure that others have published, with its data if that differs.
    flags: Any others for the trainer.
  """

  data: str
  metric: str
  scored: str | Sequence[str] = 'Test'
  published: str = ''
  flags: Sequence[str] = ()


def _Whisper(published: float) -> Trial:
  text = f'{published}% on LibriSpeech test-clean'
  return Trial('librivox', 'wer', ['test.csv'], text, ['--language=en'])


_T5 = Trial('multi30k_prompted', 'bleu', ['test.src', 'test.tgt'], flags=['--beam_size=1'])
_POST_EDITS = "input.corpus.files:['{split}.src','{split}.mt','{split}.pe']"

TRIALS = {
  'asr.an4.ConformerTiny': Trial('an4', 'wer', published='7.4% by ESPnet, with a language model'),
  'asr.pretrained.Wav2Vec2Base': Trial(
    'an4', 'wer', ['test.csv'], '3.4% on LibriSpeech test-clean'
  ),
  'asr.pretrained.WhisperBase': _Whisper(5.0),
  'asr.pretrained.WhisperSmall': _Whisper(3.4),
  'asr.pretrained.WhisperTiny': _Whisper(7.5),
  'bert.finetune.Classifier': Trial(
    'banking_10', 'accuracy', published='85.2% on another draw (Casanueva et al., 2020)'
  ),
  'bert.finetune.Embedder': Trial('banking_pairs', 'spearman'),
  'bert.finetune.Retriever': Trial('banking_search', 'recall_at_1'),
  'bert.pretrain.BertTiny': Trial('shakespeare', 'accuracy', 'Dev'),
  'bert.pretrained.BertBase': Trial('captions', 'accuracy', ['test.txt']),
  'bert.pretrained.DistilBertSquad': Trial(
    'xquad', 'f1', ['xquad.en.json'], "87.1 on all of SQuAD's dev set, with several references"
  ),
  'bert.pretrained.DistilBertSst2': Trial('sst2', 'accuracy', ['dev.tsv'], '91.1%'),
  'bert.pretrained.MiniLm': Trial('banking_pairs', 'spearman', ['test.csv']),
  'bert.pretrained.MpNet': Trial('banking_pairs', 'spearman', ['test.csv']),
  'bert.pretrained.RobertaBase': Trial('captions', 'accuracy', ['test.txt']),
  'bert.student.BertTiny': Trial('banking', 'accuracy'),
  'image.fashion_mnist.LeNet5': Trial('fashion', 'accuracy'),
  'image.fashion_mnist.VitTiny': Trial('fashion', 'accuracy'),
  'image.finetune.Classifier': Trial('fashion_20', 'accuracy'),
  'image.folders.LeNet5': Trial('fashion_200', 'accuracy'),
  'image.folders.VitTiny': Trial('fashion_200', 'accuracy'),
  'lm.pretrained.Gpt2': Trial('shakespeare', 'perplexity', ['dev.txt']),
  'lm.pretrained.SmolLm2': Trial('shakespeare', 'perplexity', ['dev.txt']),
  'lm.shakespeare.CharExperts': Trial('shakespeare', 'perplexity', 'Dev'),
  'lm.shakespeare.CharSmall': Trial('shakespeare', 'perplexity', 'Dev'),
  'lm.text.CharSmall': Trial('shakespeare', 'perplexity', 'Dev'),
  'lm.text.LlamaTiny': Trial('shakespeare', 'perplexity', 'Dev'),
  'mt.demo.Dates': Trial('dates', 'exact_match'),
  'mt.multi30k.TransformerTiny': Trial('multi30k', 'bleu'),
  'mt.multi30k.TransformerTinyBpe': Trial(
    'multi30k_bpe', 'bleu', published='41.02 (Wu et al., 2021)'
  ),
  'mt.parallel.ChatbotTiny': Trial('chatbot', 'bleu', 'Dev'),
  'mt.parallel.LowResource': Trial('multi30k_5000', 'bleu'),
  'mt.parallel.MultiSourceTiny': Trial(
    'post_editing', 'bleu', 'Dev', flags=[f'--model_params_override={_POST_EDITS}']
  ),
  'mt.parallel.RnmtTiny': Trial('multi30k_5000', 'bleu'),
  'mt.parallel.RoundTripTiny': Trial('multi30k_5000', 'bleu'),
  'mt.parallel.TransformerTiny': Trial('multi30k_5000', 'bleu'),
  't5.pretrained.FlanT5Base': _T5,
  't5.pretrained.FlanT5Small': _T5,
  't5.pretrained.T5Base': _T5,
  't5.pretrained.T5Small': _T5,
}
