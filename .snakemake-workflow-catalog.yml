usage:
  mandatory-flags:
    desc: >-
      The rules are written in the Python package melmill, so install it beside Snakemake first.
      Then set `corpus` in config/config.yaml.
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
