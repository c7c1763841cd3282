---
features:
  - |
    ``dsm container`` places Docker containers with RAPD, changes their limits
    to fit their measured use, and moves them between nodes with their memory,
    files and addresses. It needs the ``docker`` extra, and CRIU for moves.
