---
features:
  - |
    ``dsm exporter`` serves Prometheus metrics. ``etc/`` has its systemd unit, alert rules and a
    Grafana dashboard.
  - |
    ``dsm history`` shows what DSM did and why, with the measured load before and after each move.
  - |
    ``etc/kolla/`` has image overrides, configuration and containers for Kolla-Ansible. No
    deployment has been run with them.
upgrade:
  - |
    ``dsm check`` now exits with 1 if two audits move servers unattended on the same hosts, if no
    audit will wake a parked host, or if DSM has paused itself.
fixes:
  - |
    Commands read ``watcher.conf.d/`` and ``nova.conf.d/`` as the services do. ``dsm snapshot``
    also takes in the ``[dsm]`` options and the recent steps that an audit would see.
  - |
    ``dsm check`` no longer blames ``watcher-sync`` for a cancelled audit.
