"""Finds the GPUs that can do the work, without importing torch, and gives each job one."""

from melmill.devices.fitness import NONE_VISIBLE, survey
from melmill.devices.leases import claim, claim_if_shareable, holds_exclusively, release

__all__ = ["NONE_VISIBLE", "claim", "claim_if_shareable", "holds_exclusively", "release", "survey"]
