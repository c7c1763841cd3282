"""`dsm-agent`: RAPD's awareness module, which tells the schedulers how busy this node is."""

import re
import signal
import socket
import sys
import threading
import time
from importlib import metadata

import oslo_messaging
from oslo_config import cfg
from oslo_log import log

from dsm.core.errors import InvalidInput
from dsm.telemetry.agent import Reporter
from dsm_nova import options
from dsm_nova.meters import Meters

LOG = log.getLogger(__name__)

HOST = cfg.StrOpt("host", default=socket.gethostname(), help="The node's name in Nova.")
# Nova's options that set the CPUs to measure, of which the first that is set counts.
CPU_SETS = ((None, "vcpu_pin_set"), ("compute", "cpu_shared_set"), ("compute", "cpu_dedicated_set"))


def main() -> None:
    conf = cfg.ConfigOpts()
    conf.register_opt(HOST)
    conf.register_opts(options.AGENT_OPTIONS, options.AGENT_GROUP)
    log.register_options(conf)
    try:
        conf(sys.argv[1:], project="nova", version=metadata.version("openstack-dsm"))
        log.setup(conf, "dsm-agent")
        reporter, interval_s = Reporter(conf), conf[options.AGENT_GROUP].interval
        meters = Meters(measured_cpus(conf))
    except (cfg.Error, InvalidInput, oslo_messaging.MessagingException, OSError) as error:
        sys.exit(f"dsm-agent: {error}")
    LOG.info("Reporting the use of %s every %d s.", conf.host, interval_s)

    # A hung broker can hold a report for long, and must not hold up a stop.
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    arguments = reporter, meters, conf.host, interval_s
    threading.Thread(target=_report, args=arguments, daemon=True).start()
    signal.sigwait(stops)


def measured_cpus(conf: cfg.ConfigOpts) -> set[int]:
    """Those that floating servers share, or else the dedicated ones. Empty if Nova has all."""
    for group, name in CPU_SETS:
        conf.register_opt(cfg.StrOpt(name), group)
        if text := (conf[group] if group else conf)[name]:
            included: set[int] = set()
            excluded: set[int] = set()
            for rule in filter(None, text.replace(" ", "").split(",")):
                if not (match := re.fullmatch(r"(\^?)(\d{1,5})(?:-(\d{1,5}))?", rule)):
                    raise InvalidInput(f"{name} is {text!r}, and not a list such as 4-12,^8,15.")
                but, first, last = match.groups()
                (excluded if but else included).update(range(int(first), int(last or first) + 1))
            return included - excluded
    return set()


def _report(reporter: Reporter, meters: Meters, host: str, interval_s: float) -> None:
    failing = False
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
