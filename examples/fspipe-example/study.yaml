# pip install ./examples/fspipe-example, then: fspipe examples/fspipe-example/study.yaml
data: wine
model: {name: extra_trees, n_estimators: 20}
stages:
  screen: {method: median_gap, k: 8}
  search: {method: random_search, model: knn, max_k: 4}
significance: {test: frozen}
