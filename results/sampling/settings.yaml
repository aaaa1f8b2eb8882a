seeds: 8
timing_seeds: 12
datasets:
- {name: diamonds, test_rows: 3900}
- {name: flights, test_rows: 5000}
- loans
- concrete
- credit
- cells
- hpc_jobs
more_sizes: {10000: 5, 50000: 3}
model: {max_depth: 4}
stopping: {n_estimators: 1000, early_stopping_rounds: 20, validation_fraction: 0.2}
row_shares: [0.2, 0.35, 0.5, 0.6, 0.8, 1.0]
column_shares: [0.25, 0.5, 0.75, 1.0]
features: [8, 32, 128]
fixed_trees: 100
timed_rows: 10000
timed_columns: 60
