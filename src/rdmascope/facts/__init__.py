"""What one pass learnt, as frozen data that pickles; and the types that rules are made of."""
