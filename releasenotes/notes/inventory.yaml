---
features:
  - |
    Servers with pinned CPUs, huge pages, a NUMA topology, custom resource classes or
    ``capabilities:`` extra specs are moved, and counted in Placement's own classes.
  - |
    ``dsm snapshot`` and audits work with Nova 2023.1 (microversion 2.95) and while a cell is down.
    Snapshots and plans note what could not be read.
upgrade:
  - |
    An aggregate now binds only by what Nova's filters and Placement read from it, so servers
    enter and leave one that has no metadata. If you rely on such an aggregate to keep servers
    apart, name it in ``[dsm_inventory] closed_aggregates`` before you upgrade. ``*`` keeps all
    closed, as before.
  - |
    ``[dsm] power_off_parked_hosts`` is no longer read, since it also powered off hosts that serve
    storage. Put the hosts that may be powered off in aggregates, and name those in
    ``[dsm_inventory] power_off_aggregates``. Hosts that are off already are still woken.
  - |
    DSM reads Cinder with Nova's credentials from watcher.conf. A server with volumes is left alone
    while Cinder does not show them.
  - |
    Servers with pinned CPUs or huge pages used to stay put. To keep one in place, set its metadata
    ``optimize=false``.
fixes:
  - |
    A server with an encrypted volume or a virtual TPM is no longer resized, shelved or given a
    move that cannot fetch its key.
  - |
    A tenant's scheduler hints, server group limits and reverted resizes no longer fail audits,
    pin other projects' servers or bar hosts.
  - |
    A host that DSM powered off is woken after Masakari has rewritten its disabled reason. If you
    have changed Masakari's wording, set ``[dsm_inventory] host_failure_reason``.
  - |
    A resize that is confirmed late no longer counts its server twice in its host's history.
