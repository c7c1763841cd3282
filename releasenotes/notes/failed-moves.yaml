features:
  - |
    ``dsm demo --libvirt`` and ``dsm sandbox up --libvirt`` run real guests on three real
    hypervisors, as root and with the ``libvirt`` extra. ``--mariadb`` keeps the databases in MariaDB.
upgrade:
  - |
    A live migration whose remaining memory stops falling is aborted after about three times
    ``[dsm] migration_progress_interval`` (120 s). Set ``[libvirt]
    live_migration_permit_auto_converge = true`` on the computes, as ``dsm check`` recommends.
  - |
    The status message of a skipped or failed action starts with reason codes in brackets, and some
    are worded anew. Scripts should read the codes.
fixes:
  - |
    Nova 33 and 34 put a server in ERROR after a failed or aborted live migration. After its own
    move, DSM sets it active again if the guest runs on the source. The rest of the plan sends
    nothing to a destination that has failed.
  - |
    The check before a step waits out an outage of up to ``[dsm] outage_timeout``. A move that was
    never tried no longer counts against its server or destination.
  - |
    A move that Nova begins although its answer is lost, or is a 5xx error, is followed to its end.
