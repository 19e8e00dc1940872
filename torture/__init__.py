"""Real processes under a seeded schedule of faults, judged by what they wrote at a target."""
