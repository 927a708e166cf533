"""From a batch to layers, columns, checked CRCs and detail trees."""
