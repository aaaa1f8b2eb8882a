seeds: 10
datasets: [concrete, diamonds, credit, cells, hpc_jobs]
as_arrays: true
model: {max_depth: 4}
stopping: {n_estimators: 500, early_stopping_rounds: 20, validation_fraction: 0.2}
missing: 0.3
flags: 5
rare_share: 0.02
flag_model: {n_estimators: 60, max_depth: 3}
helps:
  none: {}
  column sampling: {colsample_bytree: 0.3}
  deeper trees: {max_depth: 6}
  more trees: {n_estimators: 300}
rare_weight: 10.0
