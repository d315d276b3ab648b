# Whisper's log-mel, for transcribe_with_whisper.py. Add --config corpus=PATH for other audio.
name: whisper
output: results/whisper
corpus: demo/audio/train
features:
  type: whisper
cmvn:
  mode: none
