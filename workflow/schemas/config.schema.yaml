$schema: https://json-schema.org/draft/2020-12/schema
description: The configuration of melmill. The defaults are in config/config.yaml.
type: object
additionalProperties: false
properties:
  corpus:
    description: Give a path, or map each split's name to its source.
    type: [object, "null"]
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {$ref: "#/$defs/source"}
  channel: {$ref: "#/$defs/count"}
  allow_commands: {type: boolean}
  name: {$ref: "#/$defs/name"}
  output: {$ref: "#/$defs/path"}
  accept_vanished: {type: boolean}
  device: {enum: [auto, cuda, cpu]}
  shard_hours: {$ref: "#/$defs/positive"}
  batch_minutes: {$ref: "#/$defs/positive_or_null"}
  max_rejected:
    description: It is a share, so 5% is 0.05.
    type: number
    minimum: 0
    maximum: 1
  features:
    type: [object, "null"]
    additionalProperties: false
    properties:
      preset: {enum: [lhotse, kaldi]}
      type: {enum: [fbank, mfcc, whisper]}
      conf: {$ref: "#/$defs/path"}
      sample_rate: {type: integer, minimum: 1000, maximum: 768000, description: It is in Hz.}
      sample_scale: {$ref: "#/$defs/positive"}
      frame_length: {$ref: "#/$defs/positive"}
      frame_shift: {$ref: "#/$defs/positive"}
      snip_edges: {type: boolean}
      dither: {type: number, minimum: 0}
      seed: {$ref: "#/$defs/count"}
      remove_dc_offset: {type: boolean}
      preemphasis_coefficient: {type: number, minimum: 0, maximum: 1}
      window_type: {enum: [povey, hanning, hamming, sine, blackman, rectangular]}
      blackman_coeff: {type: number}
      round_to_power_of_two: {type: boolean}
      num_mel_bins: {type: integer, minimum: 3}
      low_freq: {type: number, minimum: 0}
      high_freq: {type: number}
      vtln_warp: {$ref: "#/$defs/positive"}
      vtln_low: {type: number}
      vtln_high: {type: number}
      use_energy: {type: boolean}
      raw_energy: {type: boolean}
      energy_floor: {type: number, minimum: 0}
      htk_compat: {type: boolean}
      use_power: {type: boolean}
      use_log_fbank: {type: boolean}
      num_ceps: {type: integer, minimum: 1}
      cepstral_lifter: {type: number, minimum: 0}
  cmvn:
    type: [object, "null"]
    additionalProperties: false
    properties:
      mode: {enum: [online, global, speaker, utterance, sliding, none]}
      conf: {$ref: "#/$defs/path"}
      stats_from: {$ref: "#/$defs/splits"}
      stats: {type: [string, "null"], minLength: 1}
      use_speakers: {type: boolean}
      cmn_window: {type: integer, minimum: 1}
      speaker_frames: {$ref: "#/$defs/count"}
      global_frames: {$ref: "#/$defs/count"}
      min_cmn_window: {type: integer, minimum: 1}
      center: {type: boolean}
      norm_means: {type: boolean}
      norm_vars: {type: boolean}
      skip_dims: {type: array, items: {$ref: "#/$defs/count"}}
  deltas:
    type: [object, "null"]
    additionalProperties: false
    properties:
      order: {$ref: "#/$defs/count"}
      window: {type: integer, minimum: 1}
  storage:
    type: [object, "null"]
    additionalProperties: false
    properties:
      dtype: {enum: [float32, float16]}
  keep_raw: {type: boolean}
  validation:
    type: [object, "null"]
    additionalProperties: false
    properties:
      samples: {type: integer, minimum: 1}
  shuffled:
    type: [object, "null"]
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {$ref: "#/$defs/splits"}
  shuffle_seed: {$ref: "#/$defs/count"}
  export:
    type: array
    uniqueItems: true
    items: {enum: [kaldi, lilcom]}

$defs:
  count: {type: integer, minimum: 0}
  positive: {type: number, exclusiveMinimum: 0}
  positive_or_null: {type: [number, "null"], exclusiveMinimum: 0}
  path: {type: string, minLength: 1}
  name:
    description: It becomes part of file names, so keep to letters, digits, spaces and . _ + -
    type: string
    pattern: '^\w[\w.+ -]{0,99}$'
  splits:
    description: List the names of splits.
    type: array
    minItems: 1
    uniqueItems: true
    items: {type: string}
  source:
    type: object
    additionalProperties: false
    properties:
      path: {$ref: "#/$defs/path"}
      recordings: {$ref: "#/$defs/path"}
      supervisions: {$ref: "#/$defs/path"}
      channel: {$ref: "#/$defs/count"}
      per_supervision: {type: boolean}
      window: {$ref: "#/$defs/positive_or_null"}
      min_duration: {type: [number, "null"], minimum: 0}
      max_duration: {$ref: "#/$defs/positive_or_null"}
      speeds:
        type: array
        minItems: 1
        uniqueItems: true
        items: {type: number, minimum: 0.25, maximum: 4}
