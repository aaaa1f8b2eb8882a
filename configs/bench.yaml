# The cases of `gbbench bench`. docs/benchmarks.md gives the method.
plugins: [bench/plugins.py]

# Left at "auto", ours would refuse light splits that the peers make, and grow smaller trees.
leaf_rules: {reg_lambda: 1, min_child_weight: 1}

# Each library at its fastest settings, with the same leaf rules wherever it has the parameter.
peers:
  xgboost: {library: xgboost}
  lightgbm:
    library: lightgbm
    model: &like_ours {reg_lambda: 1, min_child_weight: 1, min_samples_leaf: 1}
  lightgbm-quantised:
    library: lightgbm
    model: {<<: *like_ours, native: {use_quantized_grad: true, num_grad_quant_bins: 16}}
  catboost:
    library: catboost
    model:
      reg_lambda: 1
      subsample: 1
      native:
        boosting_type: Plain
        random_strength: 0
        leaf_estimation_iterations: 1
        leaf_estimation_backtracking: "No"
        max_ctr_complexity: 1
        one_hot_max_size: 255
    by_task:
      binary: {native.boost_from_average: true}
  sklearn:
    library: sklearn
    model: {reg_lambda: 1, min_samples_leaf: 1}
  sklearn-plain: {library: sklearn}
  xgboost-coordinate:
    library: xgboost
    model: {native: {updater: coord_descent}}
default_peers: [xgboost, lightgbm, lightgbm-quantised, catboost, sklearn]

# For `gbbench bench FOLDER`.
folders:
  model: &plain {n_estimators: 100, max_depth: 6, learning_rate: 0.1}

groups:
  hist:
    shared:
      data: {name: synthetic_binary}
      model: {learning_rate: 0.1}
    cases:
      hist-1k: {data: {rows: 1000, columns: 30}, model: {max_depth: 6, n_estimators: 200}}
      hist-20k: {data: {rows: 20000, columns: 20}, model: {max_depth: 6, n_estimators: 200}}
      hist-100k: {data: {rows: 100000, columns: 50}, model: {max_depth: 8, n_estimators: 50}}
      hist-1m: {data: {rows: 1000000, columns: 28}, model: {max_depth: 8, n_estimators: 30}}

  splitters:
    shared:
      data: {name: synthetic_binary}
      model: {splitter: exact, max_depth: 6, learning_rate: 0.1}
      peers: [xgboost]
    cases:
      exact-1k: {data: {rows: 1000, columns: 30}, model: {n_estimators: 200}}
      exact-20k: {data: {rows: 20000, columns: 20}, model: {n_estimators: 30}}
      exact-100k: {data: {rows: 100000, columns: 50}, model: {n_estimators: 6}}
      approx: {data: {rows: 20000, columns: 20}, model: {splitter: approx, n_estimators: 20}}

  size:
    shared:
      data: {name: synthetic_binary, columns: 10}
      model: {max_depth: 6, learning_rate: 0.3}
    cases:
      rows-500: {data: {rows: 500}, model: {n_estimators: 100, learning_rate: 0.1}}
      rows-500k: {data: {rows: 500000}, model: {n_estimators: 15}}
      rows-5m:
        data: {rows: 5000000}
        model: {n_estimators: 15}
        repeats: 1
        relative_to: rows-500k
      columns-5: {data: {rows: 100000, columns: 5}, model: {n_estimators: 60}}
      columns-200: {data: {rows: 10000, columns: 200}, model: {n_estimators: 20}}
      columns-2000:
        data: {rows: 2000, columns: 2000}
        held_out: 3000
        model: {n_estimators: 10, max_depth: 4}

  trees:
    shared:
      data: {name: synthetic_binary, rows: 50000, columns: 20}
      coarse: true
      model: {n_estimators: 60, max_depth: 6, learning_rate: 0.2}
    cases:
      stumps: {model: {max_depth: 1, n_estimators: 200}}
      depth-3: {model: {max_depth: 3, n_estimators: 100}}
      depth-12: {model: {max_depth: 12, n_estimators: 20}}
      best-first: {model: {grow_policy: lossguide, max_depth: 0, max_leaves: 63, n_estimators: 40}}
      sampling: {model: {subsample: 0.5, colsample_bytree: 0.5}}
      leaves-of-20: {coarse: false, model: {min_samples_leaf: 20}}
      bins-1024: {coarse: false, model: {max_bin: 1024}}
      monotone: {model: {monotone_constraints: {0: 1}, reg_alpha: 1}}
      early-stopping:
        held_out: 20000
        data: {rows: 20000}
        model: {n_estimators: 1000, early_stopping_rounds: 10}

  inputs:
    shared:
      model: {n_estimators: 60, max_depth: 6, learning_rate: 0.2}
    cases:
      missing: {data: {name: synthetic_binary, rows: 50000, columns: 20}, missing: 0.2}
      sparse:
        data: {name: bag_of_words, rows: 20000, columns: 2000, words: 20}
        model: {n_estimators: 30}
      sparse-sampled:
        data: {name: bag_of_words, rows: 20000, columns: 50000, words: 80}
        model: {n_estimators: 20, subsample: 0.7}
      sparse-hashed:
        data: {name: hashed_words, rows: 4000, columns: 50000, words: 20}
        held_out: 4000
        model: {n_estimators: 10}
        peers: [xgboost, lightgbm]
        repeats: 1
      flags: {data: {name: few_values, rows: 100000, columns: 120, values: 2}}
      four-levels: {data: {name: few_values, rows: 20000, columns: 60, values: 4, named: true}}
      wide-levels: {data: {name: few_values, rows: 20000, columns: 2, values: 2000, named: true}}
      classes-5:
        data: {name: synthetic_multiclass, rows: 20000, classes: 5}
        model: {n_estimators: 25}
      classes-32:
        data: {name: synthetic_multiclass, rows: 10000, classes: 32}
        held_out: 5000
        model: {n_estimators: 10, max_depth: 4}

  tables:
    shared:
      model: *plain
    cases:
      ames: {data: ames}
      breast_cancer: {data: breast_cancer}
      cells: {data: cells}
      concrete: {data: concrete}
      credit: {data: credit}
      diabetes: {data: diabetes}
      diamonds: {data: diamonds}
      digits: {data: digits, model: {n_estimators: 30, learning_rate: 0.2}}
      flights: {data: flights, model: {n_estimators: 25, learning_rate: 0.2}}
      hpc_jobs: {data: hpc_jobs, model: {n_estimators: 50}}
      leaves: {data: leaves, model: {n_estimators: 15, learning_rate: 0.2, max_depth: 4}}
      loans: {data: loans}

  losses:
    shared:
      data: {name: synthetic_regression, rows: 30000, columns: 20}
      coarse: true
      model: {n_estimators: 50, max_depth: 6, learning_rate: 0.2}
    cases:
      squared: {}
      absolute: {model: {loss: absolute}, metric: mae}
      huber: {model: {loss: {name: huber, delta: 1}}, metric: mae}
      pseudo-huber: {model: {loss: {name: pseudo_huber, delta: 1}}, metric: mae}
      quantile:
        model: {loss: {name: quantile, alpha: 0.9}}
        metric: {name: quantile_loss, alpha: 0.9}
      poisson: {data: {name: counts}, model: {loss: poisson}, metric: tweedie_deviance}
      gamma:
        data: {name: amounts}
        model: {loss: gamma}
        metric: {name: tweedie_deviance, power: 2}
      tweedie:
        data: {name: counts}
        model: {loss: {name: tweedie, power: 1.5}}
        metric: {name: tweedie_deviance, power: 1.5}
      lambdamart: {data: {name: synthetic_ranking}, model: {loss: lambdamart, n_estimators: 30}}
      lambdamart-31:
        data: {name: synthetic_ranking, query_size: 100}
        coarse: false
        model: {loss: lambdamart, n_estimators: 30, grow_policy: lossguide, max_depth: 0, max_leaves: 31}
      pairwise: {data: {name: synthetic_ranking}, model: {loss: pairwise, n_estimators: 30}}

  # The peers run their compiled, built-in loss in all three.
  user-losses:
    shared:
      data: {name: synthetic_binary, rows: 100000, columns: 20}
      coarse: true
      model: {n_estimators: 30, max_depth: 6, learning_rate: 0.3}
    cases:
      logistic: {}
      user-derivatives: {ours: {loss: user_logistic}, relative_to: logistic}
      user-value-alone: {ours: {loss: user_logistic_value}, relative_to: logistic}

  parts:
    shared:
      data: {name: synthetic_binary, rows: 100000, columns: 20}
      held_out: 100000
      model: {n_estimators: 100, max_depth: 6, learning_rate: 0.1}
      peers: []
    cases:
      criterion: {}
      user-criterion: {ours: {criterion: user_newton}, relative_to: criterion}
      uniform: {model: {subsample: 0.5}}
      user-uniform: {model: {subsample: 0.5, row_sampler: user_uniform}, relative_to: uniform}
      goss: {model: {row_sampler: goss, subsample: 0.3}, peers: [lightgbm, lightgbm-quantised]}
      user-goss: {model: {row_sampler: user_goss, subsample: 0.3}, relative_to: goss}
      linear-leaves: {model: {leaf_model: linear}, peers: [lightgbm]}
      symmetric: {model: {grow_policy: symmetric}, peers: [catboost]}
      predict-symmetric-6: &symmetric
        timed: predict
        data: {rows: 20000}
        held_out: 500000
        model: {grow_policy: symmetric}
        peers: [catboost]
      predict-symmetric-10: {<<: *symmetric, model: {grow_policy: symmetric, max_depth: 10}}
      tree-a-class:
        data: &classes {name: synthetic_multiclass, rows: 20000, classes: 20}
        model: {n_estimators: 50}
      tree-a-round:
        data: *classes
        model: {n_estimators: 50, multi_strategy: multi_output_tree}
        relative_to: tree-a-class
      tree-a-class-stopped: &stopped
        data: *classes
        held_out: 20000
        model: {n_estimators: 2000, early_stopping_rounds: 20}
      tree-a-round-stopped:
        <<: *stopped
        ours: {multi_strategy: multi_output_tree}
        relative_to: tree-a-class-stopped

  boosters:
    shared:
      data: {name: synthetic_binary, rows: 20000, columns: 20}
    cases:
      dart:
        model:
          booster: {name: dart, rate_drop: 0.1, skip_drop: 0}
          n_estimators: 60
          max_depth: 6
          learning_rate: 0.3
        peers: [xgboost, lightgbm, lightgbm-quantised]
      first-order:
        model:
          booster: {name: gbtree, order: 1}
          splitter: exact
          reg_lambda: 0
          n_estimators: 10
          max_depth: 3
          learning_rate: 0.3
        peers: [sklearn-plain]
      random_forest:
        model: {booster: random_forest, n_estimators: 16, max_depth: 0, colsample_bynode: 0.2}
        metric: auc
        peers: [sklearn-plain]
      adaboost:
        model: {booster: adaboost, n_estimators: 30, max_depth: 1, learning_rate: 1}
        metric: error
        peers: [sklearn-plain]
      gblinear:
        data: {name: linear, rows: 100000, columns: 50}
        model: &linear {booster: gblinear, n_estimators: 50, learning_rate: 0.5, reg_lambda: 0.001}
        peers: [xgboost, xgboost-coordinate]
      gblinear-sparse:
        data: {name: bag_of_words, rows: 50000, columns: 5000}
        model: *linear
        peers: [xgboost, xgboost-coordinate]
      gbrank:  # no other library has it
        data: {name: synthetic_ranking}
        model: {booster: gbrank, n_estimators: 30, max_depth: 6}
        peers: []

  prediction:
    shared:
      data: {name: synthetic_binary, rows: 10000, columns: 20}
      model: {n_estimators: 100, max_depth: 6, learning_rate: 0.1}
      peers: [xgboost, lightgbm, catboost]
    cases:
      predict-1m: {timed: predict, held_out: 1000000}
      predict-100: {timed: predict, held_out: 100, peers: [xgboost, lightgbm]}
      predict-deep: &deep
        {timed: predict, held_out: 100000, data: {rows: 50000}, model: {max_depth: 10},
         peers: [xgboost, lightgbm]}
      predict-categories: {<<: *deep, coarse: true, model: {max_depth: 8}}
      predict-one-row: {timed: one row}
      shap: {timed: contributions, held_out: 2000}

  start-up:
    shared: {timed: process, data: {name: synthetic_binary, rows: 1000}}
    cases:
      help: {commands: {gbbench: -m gbbench --help}}
      import-and-fit:
        setup: &small_fit "{home}/bench/small_fit.py gbbench GBClassifier"
        commands:
          gbbench: *small_fit
          xgboost: "{home}/bench/small_fit.py xgboost XGBClassifier"
          lightgbm: "{home}/bench/small_fit.py lightgbm LGBMClassifier"
      first-compile:
        environment: {NUMBA_CACHE_DIR: empty-cache}
        commands: {gbbench: *small_fit}
        repeats: 1
      predict-command:
        setup: -m gbbench train data.parquet --target target --out model.gbb
        commands: {gbbench: -m gbbench predict model.gbb data.parquet --out predictions.csv}

  sweeps:
    shared: {timed: process, repeats: 1}
    cases:
      sweep:
        data: {name: synthetic_binary, rows: 20000, columns: 20}
        commands:
          gbbench: "-m gbbench sweep {home}/bench/sweep.yaml --workers {threads}"
          lightgbm: "{home}/bench/lightgbm_sweep.py {home}/bench/sweep.yaml {threads}"
      overhead-a-trial:  # each fit is one stump on 200 rows, and counts as overhead
        data: {name: synthetic_binary, rows: 200, columns: 4}
        per: 1000
        commands:
          gbbench: "-m gbbench sweep {home}/bench/overhead.yaml --workers {threads}"
