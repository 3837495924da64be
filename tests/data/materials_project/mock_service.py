"""A stand-in for the Materials Project's API on 127.0.0.1, with its awkward habits."""

import json
import random
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

KEY = "0123456789abcdefghijABCDEFGHIJkl"
RETIRED, DEPRECATED, GNOME, NO_GAP = 13, 17, 19, 5


class Clock:
    """Stands in for `time`, so that waiting is counted and takes none."""

    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    time = monotonic

    def sleep(self, seconds):
        self.now += seconds


def letters(number):
    return "mp-" + "".join(chr(ord("a") + number // 26**k % 26) for k in reversed(range(8)))


def document(number):
    edge = 3 + number / 100
    return {
        "material_id": f"mp-{number}",
        "structure": {
            "@module": "pymatgen.core.structure",
            "@class": "Structure",
            "lattice": {"matrix": [[edge, 0, 0], [0, edge, 0], [0, 0, edge]]},
            "sites": [{"species": [{"element": "Po", "occu": 1}], "abc": [0, 0, 0]}],
        },
        "formation_energy_per_atom": -number / 100,
        "band_gap": None if number == NO_GAP else number / 10,
        "energy_above_hull": 0.0,
        "is_stable": number % 2 == 0,
        "deprecated": number == DEPRECATED,
        "batch_id": "gnome_r2scan_statics" if number == GNOME else "mp",
        "builder_meta": {"license": "BY-NC" if number == GNOME else "BY-C"},
    }


def matches(row, key, value):
    if key == "material_ids":
        return row["material_id"] in value.split(",")
    if key == "batch_id_not_eq":
        return row["batch_id"] != value
    if key in ("deprecated", "is_stable"):
        return str(row[key]).lower() == value.lower()
    field, _, bound = key.rpartition("_")
    if field not in row or bound not in ("min", "max"):
        return True
    if row[field] is None:
        return False
    return row[field] >= float(value) if bound == "min" else row[field] <= float(value)


class MockService(HTTPServer):
    def __init__(self, clock):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.clock = clock
        self.rows = [document(number) for number in range(1, 41) if number != RETIRED]
        self.version = "2026.04.13"
        self.order = random.Random(0)
        self.always_letters = False
        self.most_ids, self.status_past_most_ids = 1000, 414
        self.uncounted = 0
        self.interfere = lambda path, query: None  # May return a (status, body, headers).
        self.requests, self.times, self.statuses = [], [], []

    def structure_requests(self):
        return [query for query in self.requests if "structure" in query.get("_fields", "")]

    def answer(self, path, query, key):
        self.requests.append(query)
        self.times.append(self.clock.now)
        if sum(time > self.clock.now - 1 for time in self.times) > 25:
            return 429, {}, {"Retry-After": "1"}
        if interference := self.interfere(path, query):
            return interference
        if key != KEY:
            return 401, {"message": f"Invalid key {key}"}, {}
        if path == "/heartbeat":
            return 200, {"db_version": self.version}, {}
        if path != "/materials/summary/":
            return 404, {}, {}
        if int(query.get("_limit", 100)) > 1000:
            return 400, {"detail": "limit above 1000"}, {}
        if query.get("material_ids", "").count(",") >= self.most_ids:
            return self.status_past_most_ids, {"detail": "too many ids"}, {}
        return 200, self.page(query), {}

    def page(self, query):
        rows = [row for row in self.rows if all(matches(row, *pair) for pair in query.items())]
        self.order.shuffle(rows)
        fields = [field.partition(".")[0] for field in query["_fields"].split(",")]
        page = [
            {field: row[field] for field in fields if field in row}
            for row in rows[int(query.get("_skip", 0)) :][: int(query.get("_limit", 100))]
        ]
        if self.always_letters or query.get("id_format") != "legacy":
            for row in page:
                number = row["material_id"][3:]
                row["material_id"] = letters(int(number)) if number.isdigit() else f"mp-{number}"
        return {"data": page, "meta": {"total_doc": len(rows) + self.uncounted}}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        key = self.headers.get("x-api-key")
        status, body, headers = self.server.answer(url.path, dict(parse_qsl(url.query)), key)
        self.server.statuses.append(status)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
