sources:
  - name: lake
    database: lake
    schema: main
    tables:
      - name: runs
      - name: run_params
      - name: leaderboard
