# Every feature that carries signal, redundant ones included. For discovery, not for a small model.
stages:
  clean: {method: variance}
  identifiers: {method: cardinality}
  search: {method: boruta, max_rows: 10000}
