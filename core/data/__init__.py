"""Input: from users' files to batches, in an order that can be resumed anywhere.

Corpus -> Records -> Codec -> Examples (cached) -> Batching -> Codec.Collate -> batch
"""

from typing import TYPE_CHECKING

from zoo.core.data.assets import Asset, Count, TrainingData
from zoo.core.data.batching import Batching, Buckets, FixedBatches, TokenBuckets
from zoo.core.data.codec import Codec, Dropped, Example, Pad, Purpose
from zoo.core.data.corpus import AlignedText, Corpus, Download, Location, OneLine, Record
from zoo.core.data.labels import LabelSet
from zoo.core.data.notes import Note
from zoo.core.data.subword_sampling import SubwordSampler
from zoo.core.data.tables import JsonLines, Table
from zoo.core.data.tfds import Tfds
from zoo.core.data.tokenizer import HuggingFaceTokenizer, SentencePiece, Tokenizer
from zoo.core.data.vocabularies import Characters, TfdsSubwords, VocabularyFile
from zoo.core.graph.schema import Field
from zoo.core.system import deferred

if TYPE_CHECKING:
  from zoo.core.data.example_input import ExampleInput
else:
  __getattr__ = deferred.Exports(__name__, {'ExampleInput': 'example_input'})

__all__ = [
  'AlignedText',
  'Asset',
  'Batching',
  'Buckets',
  'Characters',
  'Codec',
  'Corpus',
  'Count',
  'Download',
  'Dropped',
  'Example',
  'ExampleInput',
  'Field',
  'FixedBatches',
  'HuggingFaceTokenizer',
  'JsonLines',
  'LabelSet',
  'Location',
  'Note',
  'OneLine',
  'Pad',
  'Purpose',
  'Record',
  'SentencePiece',
  'SubwordSampler',
  'Table',
  'Tfds',
  'TfdsSubwords',
  'TokenBuckets',
  'Tokenizer',
  'TrainingData',
  'VocabularyFile',
]
