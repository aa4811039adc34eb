name: catboost
