training_runs:
  target: local
  outputs:
    local:
      type: duckdb
      # dbt writes here, and only reads the warehouse.
      path: analytics.duckdb
      attach:
        - path: "{{ env_var('RUNLAKE_WAREHOUSE') }}/catalog.duckdb"
          alias: lake
          read_only: true
      settings:
        # runlake's macros look for each other, and for the tables, on the search path.
        search_path: lake.main
