seeds: 10
train_rows: 2000
test_rows: 500
model: {n_estimators: 150, max_depth: 4}
sampled: {colsample_bynode: 0.5}
low_weight: 0.05
high_weight: 20.0
