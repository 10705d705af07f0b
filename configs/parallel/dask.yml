# benchopt run . --config ... --parallel-config configs/parallel/dask.yml
# A cluster on this machine. For one that is already running, keep `backend` and replace the rest
# with `dask_address: tcp://SCHEDULER:8786`; start its workers with `--nthreads 1`.
backend: dask
dask_n_workers: 2
dask_threads_per_worker: 1  # One run at a time in a worker. Dask gives its kernels one thread.
dask_memory_limit: 0  # Dask would count the mapped data, which workers share, against each of them.
dask_host: 127.0.0.1
dask_dashboard_address: null
