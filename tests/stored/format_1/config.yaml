data:
  name: iris
  path: null
  target: null
  task: classification
  positive: null
  drop: []
  group_by: null
  time: null
  weights: null
  id: null
  transpose: false
  join: null
  test_path: null
  sep: null
  decimal: null
  encoding: null
  header: null
  sheet: null
  na_values: null
  categorical: []
  date_format: null
  skip_rows: []
  synthetic: null
keep: []
feature_groups: {}
costs: {}
model:
  name: logistic
  preprocess: standard
  tune: {}
  C: 1.0
  class_weight: null
  dual: false
  fit_intercept: true
  intercept_scaling: 1
  l1_ratio: 0.0
  max_iter: 5000
  solver: lbfgs
  tol: 1.0e-08
  verbose: 0
  warm_start: false
metric: balanced_accuracy
stages:
  screen:
    method: anova
    correction: fdr_bh
    fraction: null
    k: 3
    max_p: null
    max_rows: null
    seed: null
    threshold: null
  search:
    method: forward
    engine: auto
    floating: false
    folds: 5
    k: 3
    max_cost: null
    max_evaluations: null
    max_k: null
    max_rows: null
    max_seconds: null
    metric: null
    min_k: 0
    model: null
    patience: auto
    min_gain: null
    seed: null
    tolerance: null
order: null
evaluation:
  folds: 3
  repeats: 1
  holdout: null
  gap: 0
  seed: 0
  baselines:
  - all_features
  - dummy
significance:
  test: auto
  permutations: 9
tracking:
  uri: null
  experiment: null
  model: false
  predictions: false
plugins: []
seed: 0
n_jobs: -1
cache: true
executor:
  address: null
