# icefall's compute_fbank_musan.py: windows of noise for CutMix.
# Run it in the recipe's folder, after `lhotse prepare musan`. See docs/icefall.md.
name: musan
output: data/melmill/musan

corpus:
  music:
    recordings: data/manifests/musan_recordings_music.jsonl.gz
    window: 10
    min_duration: 5.00001 # icefall drops exactly 5 seconds too
  speech:
    recordings: data/manifests/musan_recordings_speech.jsonl.gz
    window: 10
    min_duration: 5.00001
  noise:
    recordings: data/manifests/musan_recordings_noise.jsonl.gz
    window: 10
    min_duration: 5.00001

shuffled:
  all: [music, speech, noise] # icefall's musan_cuts.jsonl.gz

cmvn:
  mode: none # icefall trains on raw features
  stats_from: [music, speech, noise]
storage: {compression: lilcom} # icefall's usual store
