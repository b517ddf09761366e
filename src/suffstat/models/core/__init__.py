"""What the models share: their verbs, their state, and the parts that they are made of."""
