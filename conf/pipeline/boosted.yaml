# A small subset for boosted trees, with noise kept out. It is judged by LightGBM, unless a model is named.
default_model: lightgbm
stages:
  clean: {method: quality}
  search: {method: boosted}
