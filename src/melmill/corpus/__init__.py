"""Corpora as people have them, read as one stream of utterances: a reader for each format.

It may import `audio` and `base`.
"""

from melmill.corpus.account import Account
from melmill.corpus.detect import holds_nothing, is_audio_folder, read_blocks, read_corpus
from melmill.corpus.option_file import read_option_file
from melmill.corpus.reading import PLACE, Block, Hints, Homebound, OutOfTurn, Reading
from melmill.corpus.supervisions import one_per_supervision
from melmill.corpus.text import numbered_lines
from melmill.corpus.yaml_text import repeated_key
