# @package _global_
# Every feature that carries signal, redundant ones included. For discovery, not for a small model.
stages:
  clean: {method: variance}
  identifiers: {method: cardinality}
  search: {method: boruta, tentative: drop, max_rows: 10000}  # what stays undecided is mostly lucky noise
