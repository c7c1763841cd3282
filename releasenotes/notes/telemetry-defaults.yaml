---
features:
  - |
    Prometheus needs only an address and credentials. DSM finds hosts by ``node_uname_info`` and
    the usual labels, reads servers from Ceilometer or any of three libvirt exporters, and finds
    Ceilometer's polling interval. VictoriaMetrics works too.
  - |
    Watcher's decision engine keeps up to eight days of samples between audits, and fetches only
    what is new. That takes about 16 KB for each host and server.
  - |
    ``dsm check`` reads at ``[dsm] sample_interval``, and says when retention is too short.
upgrade:
  - |
    With Prometheus, remove ``[dsm_telemetry] polling_interval`` and ``server_metrics`` unless you
    mean to override what DSM finds.
  - |
    Where ``[watcher_datasources] datasources`` is not set and ``[prometheus_client] host`` is, DSM
    reads Prometheus. To go on reading Gnocchi, set ``[dsm_telemetry] driver = gnocchi``.
  - |
    ``dsm snapshot`` takes a week by default. Give ``--hours 24`` for a day.
  - |
    A ``host_cpu_query`` or ``host_memory_query`` should leave out I/O wait and free huge pages, as
    DSM's own queries now do.
  - |
    Add ``memory.resident`` to Ceilometer's polled meters, so that moves are sized by the memory
    that each server holds on its host.
fixes:
  - |
    I/O wait no longer counts as CPU use, nor free huge pages as memory in use. A host with a
    ``cpu_shared_set`` is judged by those CPUs.
