---
features:
  - |
    ``dsm usage`` names projects and lists the flavors that would free most if they existed. Its
    CSV has a new last column, ``project_name``.
  - |
    A server whose root is a volume may take a flavor with any root disk.
upgrade:
  - |
    A resize of a guest that reports its memory now waits for it to report again, ten minutes by
    default. Set ``[dsm] resize_report_time`` to at least two of your polling intervals, and keep
    Nova's ``resize_confirm_window`` at 0 or above twice that time.
  - |
    Shrinking now takes only flavors with the same disks. ``dsm usage`` lists those to add.
  - |
    In a ``rightsize`` plan, the members of a group take turns through ``behind``, not ``after``.
  - |
    Servers that DSM created for a service stay its members when their tag is removed. Delete them,
    or shelve them, to take them out.
fixes:
  - |
    Before an opted-in server shrinks, its last 31 days are read, so that a monthly job keeps its
    room. Keep 31 days of telemetry.
  - |
    A resize is reverted if it lands in another zone, across a closed aggregate's border or outside
    the audit's scope, or if its guest does not boot. One that someone else began is left alone.
  - |
    Right-sizing keeps the size of a scaled service's members and the CPUs of a server that has just
    taken on work. A longer history no longer hides a job. A guest is found starved when it
    uses all the memory it can see.
  - |
    One sample at most quadruples a service, a spike that has passed starts nothing, and at most
    half of its members stop in one ``scale_in_delay``.
