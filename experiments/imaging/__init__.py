"""`adult` in the experimenter's units: imaged input, doses and cohorts."""
