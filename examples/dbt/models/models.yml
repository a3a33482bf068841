models:
  - name: run_rewards
    description: One row per run that logged a training reward, with the mean of its last tenth.
    columns:
      - name: run_id
        data_tests: [unique, not_null]
  - name: reward_by_group
    description: One row per seed group and step, with the smoothed reward, averaged over the seeds.
