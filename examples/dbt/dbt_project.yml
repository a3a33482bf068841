name: training_runs
profile: training_runs

flags:
  send_anonymous_usage_stats: false
  version_check: false

models:
  training_runs:
    # A view would work only for readers who attach the warehouse too.
    +materialized: table
