---
features:
  - |
    Telemetry drivers for Prometheus, Aetos and Gnocchi read a whole cloud in a few queries, with
    the connection settings that watcher.conf already has. Prometheus may hold Ceilometer's series
    or libvirt-exporter's.
  - |
    ``dsm snapshot`` reads a live cloud into a file, with ``--anonymize`` for bug reports, and
    ``dsm check`` finds the usual mistakes in an installation.
