"""Figures."""

from typing import Any

model: Any
