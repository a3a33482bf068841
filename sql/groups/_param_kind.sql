-- Whether a param is a seed, a library's version, bookkeeping that has no bearing on what is learned, or a setting.
create macro _param_kind(param) as
case
    when regexp_matches(param, '(?i)(^|[._/])(seed|random_state|seed_everything)$') then 'seed'
    when regexp_matches(param, '^version\.|(^|[._])(transformers|peft|swift)_version$') then 'version'
    -- These paths are read, not written: the data, or the weights that training starts from.
    when regexp_matches(
        param,
        '(?i)(^|[._/])(data|dataset|pretrain|pretrained|init|initial|load|teacher|ref|reference)[._/](.*[._/])?'
        || '(ckpt|checkpoint|root)_?(dir|path|folder)$'
    ) then 'setting'
    when regexp_matches(
        param,
        '(?i)(^|[._/])(output|out|log|logging|save|ckpt|checkpoint|results?|run|work|cache|tensorboard|tb|root)'
        || '_?(dir|path|folder)$'
        || '|(^|[._/])(output|out|log|results?)_?file(name)?$'
        || '|(^|[._/])(run|exp|experiment|job|trial)_?(name|id)$'
        || '|(^|[./])(wandb|swanlab|trackio|mlflow|comet|neptune|clearml|hub|push_to_hub|slurm|logger)([._/]|$)'
        || '|(^|[./])(log(ging)?_(steps|strategy|first_step|level|level_replica|on_each_node|interval|completions)'
        || '|log_every_n_steps|log_unique_prompts|log_completions_hub_repo|num_completions_to_print|disable_tqdm'
        || '|save_(steps|strategy|total_limit|on_each_node|only_model|safetensors|interval|freq|period)'
        || '|eval_(steps|strategy|delay|on_start|interval)|evaluation_strategy|do_eval|skip_memory_metrics|report_to'
        || '|overwrite_output_dir|resume_from_checkpoint|local_rank|ddp_timeout|hostname|timestamp'
        || '|(master|vllm_server|vllm_group)_(addr|host|port|base_url|timeout)|project(_name)?|experiment)$'
        || '|^(path\.)?(name|run|id|job|date|time|tags|notes|group|entity|device|resume|output|training_args)$'
    ) then 'bookkeeping'
    else 'setting'
end
