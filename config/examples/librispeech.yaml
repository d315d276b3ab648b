# icefall's compute_fbank_librispeech.py, and the shuffled manifest of its prepare.sh.
# Run it in the recipe's folder, after `lhotse prepare librispeech`. See docs/icefall.md.
name: librispeech
output: data/melmill/librispeech

corpus:
  train-clean-100:
    recordings: data/manifests/librispeech_recordings_train-clean-100.jsonl.gz
    supervisions: data/manifests/librispeech_supervisions_train-clean-100.jsonl.gz
    speeds: [1.0, 0.9, 1.1]
  train-clean-360:
    recordings: data/manifests/librispeech_recordings_train-clean-360.jsonl.gz
    supervisions: data/manifests/librispeech_supervisions_train-clean-360.jsonl.gz
    speeds: [1.0, 0.9, 1.1]
  train-other-500:
    recordings: data/manifests/librispeech_recordings_train-other-500.jsonl.gz
    supervisions: data/manifests/librispeech_supervisions_train-other-500.jsonl.gz
    speeds: [1.0, 0.9, 1.1]
  dev-clean:
    recordings: data/manifests/librispeech_recordings_dev-clean.jsonl.gz
    supervisions: data/manifests/librispeech_supervisions_dev-clean.jsonl.gz
  dev-other:
    recordings: data/manifests/librispeech_recordings_dev-other.jsonl.gz
    supervisions: data/manifests/librispeech_supervisions_dev-other.jsonl.gz
  test-clean:
    recordings: data/manifests/librispeech_recordings_test-clean.jsonl.gz
    supervisions: data/manifests/librispeech_supervisions_test-clean.jsonl.gz
  test-other:
    recordings: data/manifests/librispeech_recordings_test-other.jsonl.gz
    supervisions: data/manifests/librispeech_supervisions_test-other.jsonl.gz

shuffled:
  train-all-shuf: [train-clean-100, train-clean-360, train-other-500]

cmvn:
  mode: none # icefall trains on raw features
  stats_from: [train-clean-100, train-clean-360, train-other-500]
storage: {compression: lilcom} # icefall's usual store
