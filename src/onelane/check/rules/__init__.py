"""One file for each rule. Each has `suspect(survey)`, which yields suspicions for the simulator to confirm."""
