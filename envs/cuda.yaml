# The workflow and its jobs, for hosts with or without a GPU. The bounds are those of pyproject.toml.
name: melmill-cuda
channels:
  - conda-forge
dependencies:
  - python==3.11.*
  - av>=15
  - fsspec>=2024.6
  - h5py>=3.12
  - jinja2>=3.1
  - joblib>=1.3
  - jsonschema>=4.18
  - msgspec>=0.19
  - numba>=0.61
  - numpy>=2
  - pandas>=2.2
  - platformdirs>=4
  - pyarrow>=17
  - pygments
  - pysoundfile>=0.13
  - python-xxhash>=3.4
  - pyyaml>=6
  - tqdm>=4.66
  - pip
  - pip:
      - cuda-bindings>=12.9
      - lhotse>=1.33
      - lilcom>=1.8
      - snakemake>=9.27,<10
      - snakemake-executor-plugin-slurm>=2.8
      # These wheels bring NVRTC, and install on a login node that has no driver.
      - torch>=2.10
      - torchaudio>=2.10
