---
upgrade:
  - |
    ``etc/nova/dsm.conf`` no longer sets ``enabled_filters``. End your own list
    with ``DsmCpuFilter,DsmMemoryFilter,DsmLoadFilter``; ``dsm check
    --nova-config`` prints the line. Add ``hypervisor_version_weight_multiplier
    = 0`` too, or that weigher cancels DSM's score during a rolling update.
  - |
    ``cpu_limit`` is 0.8 by default, where audits begin to relieve a host. To
    keep 0.85, set it in ``[dsm_scheduler]`` and raise ``upper_threshold``.
security:
  - |
    Given as a later ``--config-file``, the old ``etc/nova/dsm.conf`` replaced
    the cloud's filters, tenant isolation included. If you used it so, run
    ``dsm check`` with each ``--nova-config`` in order. It names dropped
    filters, and the aggregates and flavors that need one that is off. Then
    check where servers were placed meanwhile.
fixes:
  - |
    The filters leave Nova ``max_attempts`` hosts in each cell, not counting
    those whose builds fail, so one broken empty host no longer fails every boot.
  - |
    The scheduler judges hosts that have only dedicated CPUs, and holds a host
    with ``cpu_shared_set`` to that set.
