# Jobs side by side on this machine. Left alone, joblib would start one on every core.
defaults:
  - joblib
n_jobs: 2
