---
features:
  - |
    ``dsm pause`` and ``dsm resume`` stop and restart DSM, for the cloud or one aggregate.
    DSM pauses its own moves after five have failed in a row.
  - |
    ``[dsm] moves_per_hour``, ``relief_only_hours``, ``opt_out_projects`` and
    ``opt_out_aggregates`` limit every strategy.
  - |
    The applier logs one ``DSM step`` line for each step.
upgrade:
  - |
    Audits now move at most 60% of the cloud's servers in an hour, or 60 if that is more. Set
    ``[dsm] moves_per_hour`` for another limit.
  - |
    So that relief and waking go on while other plans run, cancel DSM's continuous audits and
    create them again with ``etc/watcher/audits.sh``, which now gives ``--force``. Raise
    ``[watcher_applier] workers`` to 8. Until then the old audits work as before.
fixes:
  - |
    The pending steps of a suspended audit, and of a cancelled one that ran unattended, are skipped.
