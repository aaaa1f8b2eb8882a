"""A `View` in the form in which MLflow's interface saves one. By itself it shows no metric."""

import json
import time

from gbbench.tracking.run import View
from gbbench.tracking.values import legal_key, milliseconds

VIEW_TAG = "mlflow.sharedViewState."  # on an experiment, followed by the view's name
VIEW_NAME = "gbbench"
FAMILY_TAG = "gbbench.family"
MOST_CHARTS = 24  # a tag holds 20,000 characters


def saved_view(name: str, view: View) -> str:
    kinds = {"tags": view.tags, "metrics": view.metrics, "params": view.params}
    columns = [f"{kind}.`{legal_key(key)}`" for kind, keys in kinds.items() for key in keys]
    if view.sort_by:
        order = f"metrics.`{legal_key(view.sort_by)}`", view.ascending
    elif view.family:  # in order of date the children would be folded under their parent
        order = columns[-1], True
    else:
        order = "attributes.start_time", False
    state = {
        "selectedColumns": columns,
        "columnOrder": columns,
        "orderByKey": order[0],
        "orderByAsc": order[1],
        "searchFilter": family_filter(view.family) if view.family else "",
        **_charts(view),
    }
    created = milliseconds(time.time())
    return json.dumps({"name": name, "createdAt": created, "state": json.dumps(state)})


def family_filter(key: str) -> str:
    return f"tags.`{FAMILY_TAG}` = '{key}'"


def _charts(view: View) -> dict[str, object]:
    """The interface adds a bar chart for every other metric, to a section that is folded here."""
    charts = [_line(key) for key in view.curves]
    charts += [_scatter(view, key) for key in view.against[:MOST_CHARTS]]
    if not charts:
        return {}
    return {
        "compareRunCharts": [
            {"uuid": f"chart-{number}", "metricSectionId": "Overview", **chart}
            for number, chart in enumerate(charts)
        ],
        "compareRunSections": [
            {"uuid": "Overview", "name": "Overview", "display": True, "columns": 2},
            {"uuid": "Model metrics", "name": "Model metrics", "display": False},
        ],
        "isAccordionReordered": True,
        "runsHiddenMode": "SHOW_ALL" if view.against else "FIRST_10_RUNS",
    }


def _line(key: str) -> dict[str, object]:
    return {"type": "LINE", "metricKey": legal_key(key), "xAxisKey": "step", "displayPoints": False}


def _scatter(view: View, key: str) -> dict[str, object]:
    return {
        "type": "SCATTER",
        "xaxis": {"key": legal_key(key), "type": "METRIC" if key in view.metrics else "PARAM"},
        "yaxis": {"key": view.sort_by, "type": "METRIC"},
    }
