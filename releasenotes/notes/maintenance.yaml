features:
  - |
    ``dsm drain`` empties hosts and ``dsm undrain`` returns them. ``dsm maintain`` patches a cloud in
    waves, and ``dsm wake`` returns all parked hosts. Watcher gains the strategies ``dsm_evacuate``
    and ``dsm_make_room``.
  - |
    A drain moves paused servers live, and stopped ones cold. If Nova's scheduler refuses the host for a
    server with pinned CPUs, huge pages or ``capabilities:`` specs, DSM tries the next.
  - |
    ``dsm_consolidate`` drains and parks nothing during a round of ``dsm maintain``.
    ``dsm maintain --abandon`` ends an unfinished round.
upgrade:
  - |
    Run ``watcher-sync`` and restart Watcher's decision engine and applier, to register the two new
    strategies. Running audits are not affected.
