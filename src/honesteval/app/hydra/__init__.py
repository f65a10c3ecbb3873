"""`honesteval run`: overrides, the launch, a job, a sweep."""
