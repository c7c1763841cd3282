import tempfile

from oslo_config import cfg

from dsm import telemetry
from dsm.core.model.records import Host, Server
from dsm_sandbox.config import render


def configuration(sections):
    conf = cfg.ConfigOpts()
    with tempfile.NamedTemporaryFile("w", suffix=".conf") as file:
        file.write(render(sections))
        file.flush()
        conf([], default_config_files=[file.name], default_config_dirs=[])
    telemetry.options.register_watchers(conf)
    return conf


def source(keystone=None, **options):
    return telemetry.load(configuration({"dsm_telemetry": options}), keystone)


def hosts(*names):
    return [Host(name=name, cpus=8, memory_mb=16384) for name in names]


def servers(*ids):
    return [Server(id=id_, host=None, vcpus=4, memory_mb=4096) for id_ in ids]
