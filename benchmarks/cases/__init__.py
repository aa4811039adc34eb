"""Speed cases. Peers are imported inside each case, so that one can run without the others."""
