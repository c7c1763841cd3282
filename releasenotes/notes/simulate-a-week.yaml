---
features:
  - |
    ``dsm simulate`` reads Grafana's CSV export and Materna's trace, and reports
    the gigabytes copied. Its generated day follows a week of history.
    ``dsm plan`` shows what a plan is expected to copy, and how long it takes.
upgrade:
  - |
    ``dsm simulate`` no longer runs ``paper`` by default; add ``--policy paper
    --policy safe``. It times moves and wakes as the strategies do, so results
    differ from earlier ones, and a ``--seed`` generates other load.
  - |
    A note in Watcher has the server's name as its subject, where it had the id.
    ``dsm plan --json`` keeps ids.
  - |
    A large snapshot or trace in which a few series are over 20 times as long as
    the average is refused. Shorten those. ``dsm snapshot`` writes no such file.
fixes:
  - |
    Plans, reports and Watcher's indicators count a parked host's idle power
    unless it is powered off.
  - |
    An endless file, a date such as year 1, or a lack of memory gets one line of
    error. Control characters in names no longer reach CSV, HTML or errors.
