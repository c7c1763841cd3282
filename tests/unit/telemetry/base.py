import tempfile

from keystoneauth1 import loading
from oslo_config import cfg

from dsm import telemetry
from dsm.core.records import Host, Server
from dsm_sandbox.config import render


def configuration(sections):
    """As read from a file. Sections other than DSM's hold what Watcher would have registered."""
    conf = cfg.ConfigOpts()
    with tempfile.NamedTemporaryFile("w", suffix=".conf") as file:
        file.write(render(sections))
        file.flush()
        conf([], default_config_files=[file.name], default_config_dirs=[])
    if "watcher_clients_auth" in sections:
        loading.register_session_conf_options(conf, "watcher_clients_auth")
        loading.register_auth_conf_options(conf, "watcher_clients_auth")
    for section in sections.keys() - {"dsm_telemetry", "watcher_clients_auth", "placement"}:
        for name in sections[section]:
            kind = cfg.ListOpt if name == "datasources" else cfg.StrOpt
            conf.register_opt(kind(name), section)
    return conf


def source(keystone=None, **options):
    return telemetry.load(configuration({"dsm_telemetry": options}), keystone)


def hosts(*names):
    return [Host(name=name, cpus=8, memory_mb=16384) for name in names]


def servers(*ids):
    return [Server(id=id_, host=None, vcpus=4, memory_mb=4096) for id_ in ids]
