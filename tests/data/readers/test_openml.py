import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from sklearn.datasets import _openml

from gbbench.data.loading import load_dataset
from gbbench.errors import InputError

HEAD = (
    "@relation r\n@attribute size numeric\n@attribute kind {1,2}\n@attribute class {0,1,5}\n@data\n"
)
FILES = {"1": ("ARFF", "1.5,2,5\n?,1,0\n3,2,1\n"), "2": ("Sparse_ARFF", "{0 4,2 5}\n{1 2,2 1}\n")}
FEATURES = [
    {
        "index": str(index),
        "name": name,
        "data_type": "nominal" if index else "numeric",
        "is_target": str(name == "class").lower(),
        "is_ignore": "false",
        "is_row_identifier": "false",
        "number_of_missing_values": "0",
    }
    for index, name in enumerate(["size", "kind", "class"])
]


class OpenML(BaseHTTPRequestHandler):
    def do_GET(self):
        _, page, number = self.path.split("/")
        if number not in FILES:
            self.send_error(412)
            return
        form, rows = FILES[number]
        arff = (HEAD + rows).encode()
        about = {
            "name": "r",
            "status": "active",
            "description": "",
            "format": form,
            "url": f"http://127.0.0.1:{self.server.server_port}/file/{number}",
            "md5_checksum": hashlib.md5(arff).hexdigest(),
        }
        pages = {
            "info": {"data_set_description": about},
            "features": {"data_features": {"feature": FEATURES}},
            "qualities": {"data_qualities": {"quality": []}},
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(arff if page == "file" else json.dumps(pages[page]).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def loopback_openml(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), OpenML) as server:
        for page in ("info", "features", "qualities"):
            url = f"http://127.0.0.1:{server.server_port}/{page}/{{}}"
            monkeypatch.setattr(_openml, f"_DATA_{page.upper()}", url)
        monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield
        server.shutdown()


def test_nominal_columns_stay_categories_and_classes():
    data = load_dataset("openml:1")
    assert data.X.rows() == [(1.5, "2"), (None, "1"), (3, "2")]
    assert (data.y.tolist(), data.task) == (["5", "0", "1"], "multiclass")


def test_another_column_can_be_the_target():
    data = load_dataset("openml:1", "kind", drop="class")
    assert (data.X.columns, data.y.tolist()) == (["size"], ["2", "1", "2"])


def test_a_sparse_dataset_stays_sparse():
    data = load_dataset("openml:2")
    assert (data.X.toarray().tolist(), data.task) == ([[4, 0], [0, 1]], "binary")


@pytest.mark.parametrize(
    ("source", "message"), [("openml:9", "Cannot fetch"), ("openml:x", "number")]
)
def test_an_unknown_dataset_is_named(source, message):
    with pytest.raises(InputError, match=message):
        load_dataset(source)
