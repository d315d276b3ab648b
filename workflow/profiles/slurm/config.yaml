# Your site's account and partition go here. Without them, jobs get SLURM's defaults.
# default-resources:
#   slurm_account: speech
#   slurm_partition: gpu

# The rule `validate` needs no GPU. Name a partition for it if yours admits only GPU jobs.
# set-resources:
#   validate:
#     slurm_partition: cpu

executor: slurm
jobs: 50 # in the queue at once
local-cores: 4 # of the login node, for planning and the light rules
cores: 1024 # no real limit, but without one a dry run shows a single thread for every job
latency-wait: 60 # seconds for a node's files to show on a shared file system
keep-going: true # a shard that fails for good does not hold up the others

# Needs no accounting database. The plugin turns to sacct where SLURM forgets its jobs too soon.
slurm-status-command: squeue

# Unlike `retries`, this leaves out the local rules: a verdict of `fail` is no accident.
preemptible-rules: [extract, normalize, validate]
preemptible-retries: 2
