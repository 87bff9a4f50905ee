replicas: 4 # One for each zone, and a spare.
