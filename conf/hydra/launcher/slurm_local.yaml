# The same path through submitit without a cluster, for trying a sweep out.
defaults:
  - submitit_local
timeout_min: 720
