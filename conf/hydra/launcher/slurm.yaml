# One Slurm job for each evaluation. Set hydra.launcher.partition and gpus_per_node for your site.
defaults:
  - submitit_slurm
timeout_min: 720  # submitit's own limit is an hour
cpus_per_task: 4
mem_gb: 16
array_parallelism: 16
