seeds: 8
datasets:
- {name: diamonds, test_rows: 3900}
- {name: flights, test_rows: 5000}
- loans
- concrete
- diabetes
- credit
- cells
- hpc_jobs
more_sizes: {10000: 6, 50000: 4}
model: {n_estimators: 1500, early_stopping_rounds: 20, validation_fraction: 0.2}
depths: [1, 2, 3, 4, 6, 8, 10]
problem: {name: synthetic_regression, columns: 8, train_rows: 500}
variants:
  as it is: {}
  10 times the rows:
    data: {train_rows: 5000}
  8 times the features:
    data: {columns: 64}
  η 0.7 for 0.1:
    model: {learning_rate: 0.7}
