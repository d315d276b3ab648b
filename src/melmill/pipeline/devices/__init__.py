"""Finds the GPUs that can do the work, without importing torch, and gives each job one."""

from melmill.pipeline.devices.fitness import NONE_VISIBLE, usable_gpus
from melmill.pipeline.devices.leases import claim
