"""Watching series: each row is scored against its series' past, and then learned."""

from suffstat.decide.monitoring.monitor import Monitor

__all__ = ["Monitor"]
