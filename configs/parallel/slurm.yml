# benchopt run . --config ... --parallel-config configs/parallel/slurm.yml
# One job for each run. Where there is no SLURM, submitit starts local processes instead.
backend: submitit
slurm_time: "01:30:00"  # More than the config's timeout.
slurm_cpus_per_task: 8  # A run uses this many threads.
slurm_mem: 16G
slurm_array_parallelism: 16
# slurm_partition: ...
# slurm_account: ...
