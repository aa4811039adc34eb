# Every setting with its default. A study file and then the command line override these.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  run:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  output_subdir: null
  job:
    name: fspipe
    chdir: false

data: {}
keep: []
feature_groups: {}
costs: {}
model: {}  # auto with the default pipeline; otherwise logistic for classes, and ridge for regression
metric: auto
stages: {}
tree_stages: {}  # with model: auto, the stages to run where it chooses trees
order: null
evaluation:
  folds: 5
  repeats: 1
  holdout: null
  gap: 0
  horizon: null
  window: null
  seed: null  # the run's seed
  baselines: [all_features, dummy]
significance:
  test: auto
  permutations: 99
tracking:
  uri: null  # MLFLOW_TRACKING_URI, or else SQLite in runs/
  experiment: null  # named after the data
  model: false
  predictions: false
plugins: []
seed: 0
n_jobs: -1
cache: true
executor:
  address: null
