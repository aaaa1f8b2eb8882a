seeds: 10
datasets: [concrete, diabetes, diamonds, credit, cells]
as_arrays: true
model: {n_estimators: 500, max_depth: 4, early_stopping_rounds: 20}
