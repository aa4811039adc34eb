name: ridge
