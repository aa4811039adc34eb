"""Growing trees, and predicting from them."""
