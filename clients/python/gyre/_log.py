"""The package's own logger."""

import logging

log = logging.getLogger("gyre")
