"""`dsm-agent`: RAPD's awareness module, which tells the schedulers how busy this node is."""

import signal
import socket
import sys
import threading
import time
from importlib import metadata

import oslo_messaging
from oslo_config import cfg
from oslo_log import log

from dsm.telemetry.agent import Reporter
from dsm_nova import options
from dsm_nova.meters import Meters

LOG = log.getLogger(__name__)

HOST = cfg.StrOpt("host", default=socket.gethostname(), help="The node's name in Nova.")


def main() -> None:
    conf = cfg.ConfigOpts()
    conf.register_opt(HOST)
    conf.register_opts(options.AGENT_OPTIONS, options.AGENT_GROUP)
    log.register_options(conf)
    try:
        conf(sys.argv[1:], project="nova", version=metadata.version("openstack-dsm"))
        log.setup(conf, "dsm-agent")
        reporter, interval_s = Reporter(conf), conf[options.AGENT_GROUP].interval
    except (cfg.Error, oslo_messaging.MessagingException, OSError) as error:
        sys.exit(f"dsm-agent: {error}")
    LOG.info("Reporting the use of %s every %d s.", conf.host, interval_s)

    # A hung broker can hold a report for long, and must not hold up a stop.
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    threading.Thread(target=_report, args=(reporter, conf.host, interval_s), daemon=True).start()
    signal.sigwait(stops)


def _report(reporter: Reporter, host: str, interval_s: float) -> None:
    meters, failing = Meters(), False
    while True:
        time.sleep(interval_s)
        try:
            reporter.send(host, meters.read())
        except Exception as error:
            if not failing:
                LOG.warning("Cannot report, and will keep trying: %s", error)
            failing = True
        else:
            if failing:
                LOG.info("Reporting again.")
            failing = False
