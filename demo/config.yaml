name: demo
output: results/demo
corpus:
  train: demo/audio/train
  dev: demo/audio/dev
shard_hours: 0.004 # about 15 s, so that even this corpus has several shards
