"""The encoder-decoder that several families share: its model, its codec and its task."""

from typing import TYPE_CHECKING

from zoo.core.seq2seq.codec import Seq2SeqCodec
from zoo.core.system import deferred

if TYPE_CHECKING:
  from zoo.core.seq2seq.model import EncoderDecoder
  from zoo.core.seq2seq.task import Seq2SeqTask
else:
  __getattr__ = deferred.Exports(__name__, {'EncoderDecoder': 'model', 'Seq2SeqTask': 'task'})

__all__ = ['EncoderDecoder', 'Seq2SeqCodec', 'Seq2SeqTask']
