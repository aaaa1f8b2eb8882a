seeds: 8
datasets: [concrete, diabetes, diamonds]
model: {n_estimators: 150, max_depth: 4, min_samples_leaf: 10}
losses: [squared, absolute, huber]
shares: [0.0, 0.02, 0.1, 0.2]
outlier_size: 10.0
classified: [credit, cells, breast_cancer, loans]
stopping: {n_estimators: 500, early_stopping_rounds: 20, validation_fraction: 0.2}
clip: 0.001
