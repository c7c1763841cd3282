"""Tells Tempest about DSM's scenarios and their options."""

from pathlib import Path

from oslo_config import cfg
from tempest.test_discover import plugins

GROUP = "dsm"
OPTIONS = [
    cfg.ListOpt(
        "hosts",
        default=[],
        help="Two empty, enabled hosts of one size, between which servers can live-migrate. "
        "The scenarios load them fully and park one. They are skipped until this is set.",
    ),
    cfg.IntOpt(
        "telemetry_timeout",
        default=3600,
        min=1,
        help="Seconds that a new load may take to show in DSM's decisions.",
    ),
    cfg.IntOpt("telemetry_interval", default=60, min=1, help="Seconds between tries until then."),
]


class DsmTempestPlugin(plugins.TempestPlugin):
    def load_tests(self) -> tuple[str, str]:
        package = Path(__file__).parent
        return str(package / "tests"), str(package.parent)

    def register_opts(self, conf: cfg.ConfigOpts) -> None:
        conf.register_opts(OPTIONS, GROUP)

    def get_opt_lists(self) -> list[tuple[str, list[cfg.Opt]]]:
        return [(GROUP, OPTIONS)]
