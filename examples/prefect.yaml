# runlake on a Prefect work pool: see docs/scheduling.md.
# The flow is an installed package, so there is no code to pull, and each run starts in an empty directory.
pull: []

deployments:
  - name: loads
    entrypoint: runlake.flows.ingest_flow
    parameters:
      sources: [s3://training/runs]
      warehouse: s3://analytics/lake
      export: s3://analytics/bi
      credentials: secret/runlake
    schedule:
      cron: "*/10 * * * *"
    work_pool:
      name: loads
      job_variables:
        env:
          # A run that meets another load ends as Skipped.
          RUNLAKE_LOCK_WAIT_SECONDS: "0"
          RUNLAKE_EXPORT: '{"format": "delta"}'
