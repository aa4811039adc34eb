# Linear, unless boosted trees are clearly better on the training rows.
name: auto
