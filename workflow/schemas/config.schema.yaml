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
  channel: {$ref: "#/$defs/channel"}
  allow_commands: {type: boolean}
  storage_options: {type: [object, "null"]}
  name: {$ref: "#/$defs/name"}
  output: {$ref: "#/$defs/path"}
  accept_vanished: {type: boolean}
  device: {enum: [auto, cuda, cpu]}
  shard_hours: {type: [number, "null"], minimum: 1.0e-12, maximum: 1.0e+12}
  batch_minutes: {type: [number, "null"], exclusiveMinimum: 0, maximum: 1000000}
  max_rejected:
    description: It is a share, so 5% is 0.05.
    type: number
    minimum: 0
    maximum: 1
  features:
    type: [object, "null"]
    additionalProperties: false
    properties:
      preset:
        enum: [lhotse, kaldi, hifigan, bigvgan, vits, vocos, f5, nemo, nemo-2.4, espnet, speechbrain,
               torchaudio, librosa, w2v-bert, funasr]
      type: {type: string, description: Such as fbank or mfcc.}
      conf: {$ref: "#/$defs/path"}
      sample_rate: {type: integer, minimum: 1000, maximum: 768000, description: It is in Hz.}
      sample_scale: {type: number, minimum: 1.0e-10, maximum: 1.0e+10}
      frame_length: {$ref: "#/$defs/milliseconds"}
      frame_shift: {$ref: "#/$defs/milliseconds"}
      snip_edges: {type: boolean}
      dither: {type: number, minimum: 0, maximum: 1.0e+10}
      seed: {$ref: "#/$defs/seed"}
      remove_dc_offset: {type: boolean}
      preemphasis_coefficient: {type: number, minimum: 0, maximum: 1}
      window_type: {enum: [povey, hanning, hamming, sine, blackman, rectangular]}
      blackman_coeff: {type: number, minimum: -10, maximum: 10}
      round_to_power_of_two: {type: boolean}
      num_mel_bins: {type: integer, minimum: 3, maximum: 2048}
      low_freq: {type: number, minimum: 0, maximum: 384000}
      high_freq: {$ref: "#/$defs/hertz"}
      vtln_warp: {type: number, minimum: 0.01, maximum: 100}
      vtln_low: {$ref: "#/$defs/hertz"}
      vtln_high: {$ref: "#/$defs/hertz"}
      use_energy: {type: boolean}
      raw_energy: {type: boolean}
      energy_floor: {type: number, minimum: 0, maximum: 1.0e+30}
      htk_compat: {type: boolean}
      use_power: {type: boolean}
      use_log_fbank: {type: boolean}
      num_ceps: {type: integer, minimum: 1, maximum: 2048}
      cepstral_lifter: {type: number, minimum: 0, maximum: 1000000}
      n_fft: {$ref: "#/$defs/samples"}
      win_length: {$ref: "#/$defs/samples"}
      hop_length: {$ref: "#/$defs/samples"}
      periodic_window: {type: boolean}
      framing: {enum: [kaldi, center, center_drop_last, same]}
      pad_mode: {enum: [symmetric, reflect, zeros]}
      preemphasize_signal: {type: boolean}
      magnitude_epsilon: {$ref: "#/$defs/addend"}
      mel_scale: {enum: [kaldi, htk, slaney, speechbrain]}
      normalize_filters: {type: boolean}
      allow_empty_filters: {type: boolean}
      log_unit: {enum: [ln, log10, db]}
      log_floor: {$ref: "#/$defs/addend"}
      log_offset: {$ref: "#/$defs/addend"}
      dynamic_range: {type: number, minimum: 0, maximum: 1000}
      normalize_utterance: {type: boolean}
      variance_offset: {$ref: "#/$defs/addend"}
      deviation_offset: {$ref: "#/$defs/addend"}
      stack_frames: {type: integer, minimum: 1, maximum: 16}
      stack_shift: {type: integer, minimum: 1, maximum: 16}
      stack_centered: {type: boolean}
  cmvn:
    type: [object, "null"]
    additionalProperties: false
    properties:
      mode: {enum: [online, global, speaker, utterance, sliding, none]}
      conf: {$ref: "#/$defs/path"}
      stats_from: {$ref: "#/$defs/splits"}
      stats: {type: [string, "null"], minLength: 1}
      use_speakers: {type: boolean}
      cmn_window: {$ref: "#/$defs/positive_count"}
      speaker_frames: {$ref: "#/$defs/count"}
      global_frames: {$ref: "#/$defs/count"}
      min_cmn_window: {$ref: "#/$defs/positive_count"}
      center: {type: boolean}
      norm_means: {type: boolean}
      norm_vars: {type: boolean}
      skip_dims: {type: array, items: {type: integer, minimum: 0, maximum: 2048}}
  deltas:
    type: [object, "null"]
    additionalProperties: false
    properties:
      order: {type: integer, minimum: 0, maximum: 16}
      window: {type: integer, minimum: 1, maximum: 200}
  storage:
    type: [object, "null"]
    additionalProperties: false
    properties:
      dtype: {enum: [float32, float16]}
      compression: {enum: [none, lilcom]}
      tick_power: {type: integer, minimum: -20, maximum: 20}
  keep_raw: {type: boolean}
  validation:
    type: [object, "null"]
    additionalProperties: false
    properties:
      samples: {$ref: "#/$defs/positive_count"}
  subsets:
    type: [object, "null"]
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {$ref: "#/$defs/subset"}
  shuffled:
    type: [object, "null"]
    propertyNames: {$ref: "#/$defs/name"}
    additionalProperties: {$ref: "#/$defs/splits"}
  shuffle_seed: {$ref: "#/$defs/seed"}
  export:
    type: array
    uniqueItems: true
    items: {type: string, description: Such as kaldi or lilcom.}

$defs:
  # Where a huge number is harmless and may stand for "no bound", the limit is 1e12.
  count: {type: integer, minimum: 0, maximum: 1.0e+12}
  positive_count: {type: integer, minimum: 1, maximum: 1.0e+12}
  seconds: {type: [number, "null"], exclusiveMinimum: 0, maximum: 1.0e+12}
  milliseconds: {type: number, exclusiveMinimum: 0, maximum: 65536, description: It is in milliseconds.}
  samples: {type: integer, minimum: 0, maximum: 65536, description: It is in samples.}
  addend: {type: number, minimum: 0, maximum: 1.0e+10}
  hertz: {type: number, minimum: -384000, maximum: 384000, description: It is in Hz.}
  channel: {type: integer, minimum: 0, maximum: 255}
  seed: {type: integer, minimum: 0, maximum: 1.0e+40}
  path: {type: string, minLength: 1}
  column:
    description: Give the column's name, its number from 1 in a table with no header, or null.
    type: [string, "null"]
    minLength: 1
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
  subset:
    type: object
    additionalProperties: false
    properties:
      from: {type: string, description: "Name one split, subset or shuffled union."}
      drop: {type: array, uniqueItems: true, items: {type: string}}
      where: {type: [string, "null"], minLength: 1}
      hours: {type: [number, "null"], exclusiveMinimum: 0, maximum: 1.0e+12}
      seed: {$ref: "#/$defs/seed"}
  source:
    type: object
    additionalProperties: false
    properties:
      path:
        type: [string, array]
        minLength: 1
        minItems: 1
        uniqueItems: true
        items: {type: string, minLength: 1}
      recordings: {$ref: "#/$defs/path"}
      supervisions: {$ref: "#/$defs/path"}
      channel: {$ref: "#/$defs/channel"}
      columns:
        type: object
        additionalProperties: false
        properties:
          audio: {$ref: "#/$defs/column"}
          id: {$ref: "#/$defs/column"}
          text: {$ref: "#/$defs/column"}
          text_file: {$ref: "#/$defs/column"}
          speaker: {$ref: "#/$defs/column"}
          language: {$ref: "#/$defs/column"}
          gender: {$ref: "#/$defs/column"}
          channel: {$ref: "#/$defs/column"}
          start: {$ref: "#/$defs/column"}
          end: {$ref: "#/$defs/column"}
          duration: {$ref: "#/$defs/column"}
      time_unit: {enum: [seconds, milliseconds, samples]}
      root: {$ref: "#/$defs/path"}
      short_ids: {type: boolean}
      speaker_pattern: {type: string, minLength: 1}
      fraction:
        description: It is a share, so 1% is 0.01.
        type: number
        exclusiveMinimum: 0
        maximum: 1
      exclude:
        description: Give a file with one id on each line, or a list of ids.
        type: [string, array, "null"]
        minLength: 1
        items: {type: string}
      per_supervision: {type: boolean}
      window: {$ref: "#/$defs/seconds"}
      min_duration: {type: [number, "null"], minimum: 0, maximum: 1.0e+12}
      max_duration: {$ref: "#/$defs/seconds"}
      speeds:
        type: array
        minItems: 1
        maxItems: 100
        uniqueItems: true
        items: {type: number, minimum: 0.25, maximum: 4}
