"""What Prometheus scrapes: a page for each simulated host, and one for Ceilometer."""

import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np

from dsm_sandbox.metrics import Meters
from dsm_sandbox.processes import LOOPBACK
from dsm_sandbox.services import common
from dsm_sandbox.world import World


def main() -> None:
    now = time.time()
    start = common.STATE.history_start or now
    meters = Meters(World(common.FOLDER), start)
    # The counters go on from where the backfilled history left them.
    meters.advance(np.arange(start, now + 1e-3, common.STATE.settings.sample_interval_s))

    class Page(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            for series in meters.advance(np.array([time.time()])):
                if f"/{series.target}" == self.path and not np.isnan(series.values[0]):
                    self.wfile.write(f"{series.selector()} {series.values[0]}\n".encode())

        def log_request(self, *_: object) -> None:
            """Scrapes would fill the log."""

    server = HTTPServer((LOOPBACK, common.PROCESSES.port("exporter")), Page)
    common.announce("exporter")
    server.serve_forever()


if __name__ == "__main__":
    main()
