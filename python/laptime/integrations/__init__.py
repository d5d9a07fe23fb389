"""One module for each framework. `laptime run` and laptime.auto() load those that a job needs."""
