"""The families of losses."""

LINEAR, LOGISTIC, SOFTMAX = 0, 1, 2  # LOGISTIC with several outputs is one against the rest
