"""The package's only use of MLflow, which is imported when the first run is logged."""

from gbbench.tracking.run import Run, View, literal
from gbbench.tracking.tracker import Tracker, TrackingError

__all__ = ["Run", "Tracker", "TrackingError", "View", "literal"]
