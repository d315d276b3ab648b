# melmill's configuration, with every default. Only `corpus` has to be set.
# Relative paths start at the working directory.

# An audio folder, a Kaldi data directory, Lhotse cuts, any table or JSON that names files,
# or tars, zips and Parquet files, here or in a bucket: s3://speech/train-{000..127}.tar
# A bare path is the split `train`. Several splits look like this:
#   corpus:
#     train: {path: data/train, speeds: [0.9, 1.0, 1.1], min_duration: 1, max_duration: 20}
#     dev: {recordings: recordings.jsonl.gz, supervisions: supervisions.jsonl.gz, per_supervision: true}
#     noise: {path: data/noise, window: 10}
# Where melmill cannot tell what a source means, say it:
#     calls: {path: calls.csv, columns: {audio: clip, start: from, end: to}, time_unit: samples, root: /data}
#     books: {path: LibriSpeech/dev-clean, short_ids: true, speaker_pattern: '^(.+?)/'}
# Several paths, a trial on 1% of them, and ids to leave out:
#     train: {path: [part1, part2], fraction: 0.01, exclude: bad-ids.txt}
corpus: null
channel: 0 # of audio with several, unless the corpus names one
allow_commands: false # run the shell commands in wav.scp and in Lhotse sources
storage_options: {} # for fsspec, such as endpoint_url. Keys come from the environment.

name: corpus # the manifests' prefix
output: results
accept_vanished: false # go on although audio that an earlier run read has vanished with its folder

device: auto # auto, cuda or cpu
shard_hours: null # audio per HDF5 file; null: up to 100, by the size of the split
batch_minutes: null # audio computed at once; null suits it to the device. Changes no value.
max_rejected: 0.05 # the share of a split's utterances above which the verdict is `fail`

features:
  preset: lhotse # or kaldi, or a model's front end: hifigan, vocos, nemo, espnet, w2v-bert and more
  type: fbank # fbank, mfcc, spectrogram or whisper
  sample_rate: 16000
  # Any of Kaldi's options may follow, in Kaldi's units, or a whole file of them:
  # num_mel_bins: 40
  # frame_shift: 10
  # conf: conf/mfcc.conf

cmvn:
  mode: online # online, global, speaker, utterance, sliding or none
  stats_from: [train] # the splits or subsets whose statistics normalize all splits
  stats: null # or a Kaldi statistics file to use instead
  use_speakers: false # online mode: carry state through each speaker's utterances
  # cmn_window: 600
  # norm_vars: false
  # conf: conf/online_cmvn.conf

deltas: # appended to the normalized features
  order: 0
  window: 2

storage:
  dtype: float32 # or float16
  compression: none # or lilcom, which takes under a quarter of the room
  tick_power: -5 # lilcom rounds to multiples of 2 ** tick_power
keep_raw: true # false stores only the normalized features

validation:
  samples: 8 # utterances per shard that are recomputed from the audio in float64

# More manifests over the same shards, without what the report finds, by a condition, or drawn:
#   subsets:
#     clean: {from: train, drop: [clipping, silent, duplicate, leak], where: "seconds < 20"}
#     small: {from: clean, hours: 10, seed: 0}
subsets: {}
shuffled: {} # more manifests, each a shuffled union: {train-all-shuf: [train-a, train-b]}
shuffle_seed: 0
export: [] # kaldi: data directories with feats.scp; lilcom: Lhotse's lilcom_chunky
