---
features:
  - |
    ``dsm capacity`` says how many more of each flavor fit, what the loss of a host, zone or
    aggregate would strand, and when room runs out. ``make_room`` frees room for a flavor.
  - |
    Audits mend broken anti-affinity groups. Consolidation wakes a host after a failed boot, and
    moves stopped servers with ``[dsm] consolidate_stopped_servers``.
  - |
    ``dsm explain`` gives the shortfall, and says why a boot failed. ``dsm check`` lists hosts
    whose servers have nowhere to go.
upgrade:
  - |
    In ``dsm explain --json``, DSM's own cautions have moved from ``refusals`` to ``cautions``,
    and ``host`` is null while ``unjudged_specs`` lists a spec that DSM cannot judge.
