seeds: 8
more_sizes: {10000: 5, 50000: 3}
datasets: [{name: diamonds, test_rows: 3900}, {name: flights, test_rows: 5000}, loans, concrete, credit, cells, hpc_jobs]
model: {max_depth: 4}
stopping: {n_estimators: 1000, early_stopping_rounds: 20, validation_fraction: 0.2}
row_shares: [0.2, 0.35, 0.5, 0.6, 0.8, 1]
column_shares: [0.25, 0.5, 0.75, 1]
features: [8, 32, 128]
fixed_trees: 100
timing_seeds: 12
timed_rows: 10000
timed_columns: 60

quick:
  seeds: 2
  timing_seeds: 1
  datasets: [credit, concrete]
  train_rows: 400
  more_sizes: {1500: 2}
  stopping: {n_estimators: 100, early_stopping_rounds: 10}
  row_shares: [0.2, 0.5, 1]
  column_shares: [0.5, 1]
  features: [8, 32]
  fixed_trees: 40
  timed_rows: 4000
