"""From what a user wrote to `Settings`.

It may import `features`, `corpus` and what they may.
"""

from melmill.config.settings import NORMALIZED, RAW, Settings, Source
