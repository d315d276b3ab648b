# icefall's compute_fbank_tedlium.py: one cut for each supervision of a talk.
# Run it in the recipe's folder, after `lhotse prepare tedlium`. See docs/icefall.md.
name: tedlium
output: data/melmill/tedlium

corpus:
  train:
    recordings: data/manifests/tedlium_recordings_train.jsonl.gz
    supervisions: data/manifests/tedlium_supervisions_train.jsonl.gz
    per_supervision: true
    speeds: [1.0, 0.9, 1.1]
  dev:
    recordings: data/manifests/tedlium_recordings_dev.jsonl.gz
    supervisions: data/manifests/tedlium_supervisions_dev.jsonl.gz
    per_supervision: true
  test:
    recordings: data/manifests/tedlium_recordings_test.jsonl.gz
    supervisions: data/manifests/tedlium_supervisions_test.jsonl.gz
    per_supervision: true

cmvn:
  mode: none # icefall trains on raw features
  stats_from: [train]
storage: {compression: lilcom} # icefall's usual store
