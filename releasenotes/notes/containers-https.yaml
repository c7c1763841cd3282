---
upgrade:
  - |
    ``dsm container`` and its agents speak HTTPS, with the same port and key,
    and cannot talk to those of the last release. Stop ``reschedule`` and wait
    until ``list`` shows nothing ``leaving`` or ``arriving``. Then upgrade
    every machine with the ``docker`` extra, and restart the agents. Containers
    keep running, with their samples.
fixes:
  - |
    In safe mode ``dsm container reschedule`` lowers a container's memory
    reservation and keeps its hard limit, so one that grows between rounds has
    no process killed. The first round restores hard limits lowered before.
  - |
    From Docker's API 1.44 a container's MAC address is given for its endpoint,
    as Docker 29 requires.
