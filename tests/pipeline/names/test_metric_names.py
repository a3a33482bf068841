import json
import shutil

import polars as pl
import pytest
from text_logs import write_lines
from trainer_logs import delete_logs, write_file, write_state

from runlake.pipeline.names.rules import NO_USER_RULES, better_direction, trainer_of, wanted_names
from runlake.pipeline.names.variants import variants_of
from runlake.pipeline.readers.keys import series_of, series_of_keys

VERL = ["critic/score/mean"]
OPENRLHF = ["train/actor_lr", "train/policy_loss", "train/response_length"]


def named(*keys, split="train"):
    """`split metric`, or `split dataset metric`, for the keys of one run."""
    series = tuple(series_of_keys(keys, "tensorboard", split))
    names = wanted_names(series, trainer_of(series, None))
    return [
        " ".join(word for word in (one.split, one.dataset, name) if word != "default")
        for one, name in zip(series, names, strict=True)
    ]


def metrics_of(lake):
    return dict(lake.rows("select distinct raw_key, metric from metrics"))


def load_entries(src, lake, *history):
    write_state(src, [{"step": step, **entry} for step, entry in enumerate(history, 1)])
    lake.ingest(src)
    return metrics_of(lake)


@pytest.mark.parametrize(
    ("name", "spellings"),
    {
        "eval loss": "val_loss|val/loss|Loss/val|Loss/valid|Validation/loss|validation_loss|eval_loss"
        "|eval/loss|epoch/val_loss|epoch_val_loss|ray/tune/val_loss|loss_val|Val Loss|losses/val_loss"
        "|lm loss validation|validation_metrics/loss|losses/eval.total_loss",
        "train loss": "loss|train_loss|train/loss|Loss/train|training_loss|total_loss|epoch/loss|epoch_loss"
        "|train_mean_nll|train_loss_step|lm loss|loss_metrics/global_avg_loss|losses/train.total_loss",
        "test accuracy": "test_acc|Accuracy/test|test/accuracy|test_acc1",
        "train learning_rate": "lr|train_lr|train/learning_rate|epoch_learning_rate|optim/lr|lr/pg0|x/lr0"
        "|lr-AdamW|Learning Rate|learning-rate",
        "train accuracy": "acc|epoch_acc|categorical_accuracy|epoch_sparse_categorical_accuracy",
        "train reward": "rollout/ep_rew_mean|episode_reward_mean|critic/score/mean|env/all/reward/total"
        "|charts/episodic_return|reward_mean|avg_reward|episode_reward|train/mean_reward|Average Reward",
        "eval reward": "eval_reward_mean|val/avg_reward|eval/episode_reward",
        "eval mAP50-95": "metrics/mAP_0.5:0.95|metrics/mAP50-95(B)|metrics/mAP50-95B",
        "eval mAP50(M)": "metrics/mAP50(M)|metrics/mAP50M",
        "eval accuracy": "metrics/accuracy_top1|val_acc",
        "eval best_acc": "best_val_acc",
        "eval dataloader_idx_1 loss": "val_loss/dataloader_idx_1",
        "eval openai/gsm8k accuracy": "val-core/openai/gsm8k/acc/mean@1",
        "eval openai/gsm8k reward": "val-aux/openai/gsm8k/reward/mean@4",
        "eval math reward/best@2/mean": "val-aux/math/reward/best@2/mean",
        "eval num_turns/max": "val-aux/num_turns/max",
        "eval a/b pass1": "eval/eval_a/b_pass1",
    }.items(),
)
def test_spellings_of_one_quantity(name, spellings):
    keys = spellings.split("|")
    assert {key: named(key)[0] for key in keys} == dict.fromkeys(keys, name)


@pytest.mark.parametrize(
    "key",
    [
        "training/rollout_probs_diff_valid",
        "time/train",
        "timing_s/testing",
        "critic/values/mean",
        "value_loss",
        "val/ratio",
        "q_val",
        "frac_valid",
        "rewards/valid",
        "perf/time_per_step",
        "epoch_time",
        "metrics/speed",
        "val",
        "FID",
        "My_Metric",
    ],
)
def test_keys_that_name_no_split_pass_through(key):
    assert named(key) == [f"train {key}"]


def test_the_folder_gives_the_split_unless_the_key_does():
    assert named("loss", "test_loss", split="eval") == ["eval loss", "test loss"]
    assert series_of("epoch_loss", "tensorboard", "eval").split == "eval"


@pytest.mark.parametrize(
    ("company", "key", "name"),
    [
        (VERL, "response_length/mean", "completions/mean_length"),
        (VERL, "response_length/max", "completions/max_length"),
        (VERL, "actor/entropy", "entropy"),
        (VERL, "actor/grad_norm", "grad_norm"),
        (VERL, "actor/pg_clipfrac", "clip_ratio/region_mean"),
        (VERL, "actor/lr", "learning_rate"),
        (VERL, "critic/rewards/mean", "objective/rlhf_reward"),
        *(
            (VERL, key, key)
            for key in ("critic/lr", "actor/ppo_kl", "actor/kl_loss", "actor/pg_clipfrac_lower")
        ),
        (VERL, "response_length/clip_ratio", "response_length/clip_ratio"),
        (VERL, "train/lr(1e-3)", "lr(1e-3)"),
        (OPENRLHF, "train/entropy_loss", "entropy"),
        (OPENRLHF, "train/ppo_kl", "ppo_kl"),
        (OPENRLHF, "train/critic_loss", "loss/value_avg"),
        (OPENRLHF, "train/rollout/reward_mean", "reward"),
        (OPENRLHF, "train/rollout/truncated_rate", "completions/clipped_ratio"),
        ([*VERL, "actor/perf/max_memory_allocated_gb"], "actor/kl_loss", "kl"),
        ([*VERL, "actor/perf/max_memory_allocated_gb"], "actor/pg_loss", "policy_loss"),
        (["chosen_reward", "reject_reward"], "reward_mean", "reward_mean"),
        (["rollout/ep_rew_mean"], "train/entropy_loss", "entropy_loss"),
        (["loss"], "actor/lr", "actor/lr"),
    ],
)
def test_names_in_reinforcement_learning(company, key, name):
    assert named(*company, key)[-1] == f"train {name}"


@pytest.mark.parametrize(
    "expected",
    [
        {"train_f1_step": "train f1", "train_f1_epoch": "train f1_epoch"},
        {"val_loss_step": "eval loss_step", "val_loss_epoch": "eval loss"},
        {"loss": "train loss", "epoch_loss": "train epoch_loss", "total_loss": "train total_loss"},
        {"loss": "train loss", "train_loss": "train train_loss"},
        {"epoch_val_loss": "eval loss", "evaluation_loss_vs_iterations": "eval loss_vs_iterations"},
        {"lr-Adam": "train learning_rate", "lr-SGD": "train lr-SGD"},
        {"reward": "train reward", "reward_mean": "train reward_mean", "val_avg_reward": "eval reward"},
        {"episode_reward": "train episode_reward", "reward_mean": "train reward"},
    ],
)
def test_curves_on_different_axes_stay_apart_in_any_order(expected):
    assert named(*expected) == list(expected.values())
    assert named(*reversed(expected)) == list(reversed(expected.values()))


@pytest.mark.parametrize("rewritten", [True, False], ids=["TensorBoard and W&B", "MLflow"])
def test_the_trainers_callbacks_give_the_names_of_its_state(src, lake, rewritten):
    history = [
        {"loss": 1, "reward": 1, "rewards/f": 1, "completion_length": 1, "train_speed(iter/s)": 1},
        {"eval_g_0_loss": 1, "eval_g_0_runtime": 1, "eval_g_0_samples_per_second": 1},
        {"test_loss": 1, "test_runtime": 1},
        {"train_loss": 1, "train_runtime": 1, "train_steps_per_second": 1, "total_flos": 1},
    ]
    load_entries(src, lake, *history)
    in_state = dict(
        lake.rows("select raw_key, concat_ws(' ', split, nullif(dataset, 'default'), metric) from metrics")
    )

    def tag(key):
        if not rewritten:
            return key
        return key.replace("_", "/", 1) if key.startswith(("eval_", "test_")) else f"train/{key}"

    assert named(*map(tag, in_state)) == list(in_state.values())


def test_only_spellings_merge_and_values_stay(src, lake):
    entry = {"reward": 1, "completion_length": 80, "rewards/f": 1, "lr": 1, "acc": 95, "Odd key": 1}
    assert load_entries(src, lake, entry) == {
        "reward": "reward",
        "completion_length": "completions/mean_length",
        "rewards/f": "rewards/f/mean",
        "lr": "learning_rate",
        "acc": "acc",
        "Odd key": "Odd key",
    }
    assert lake.value("select value from metrics where metric = 'acc'") == 95


@pytest.mark.parametrize(
    ("entry", "key", "name"),
    [
        ({"loss": 1, "rewards/accuracies": 1}, "rewards/chosen", "rewards/chosen"),
        ({"reward_std": 1}, "rewards/chosen", "rewards/chosen/mean"),
        ({"objective/kl": 1, "loss/value_avg": 1}, "val/ratio", "val/ratio"),
        ({"reward": 1, "completion_length": 1}, "clip_ratio", "clip_ratio"),
        ({"reward": 1, "completions/mean_length": 1}, "clip_ratio", "clip_ratio/region_mean"),
        ({"loss": 1}, "eval/gt_acc_batch", "eval/gt_acc_batch"),
    ],
)
def test_the_trainer_and_the_entry_decide(src, lake, entry, key, name):
    assert load_entries(src, lake, {**entry, key: 1})[key] == name
    assert lake.column("select distinct split from metrics") == ["train"]


def test_a_runtime_key_names_the_dataset_of_its_entry(src, lake):
    load_entries(src, lake, {"eval_g0_loss": 1, "eval_g0_runtime": 1, "eval_reward": 1})
    assert lake.rows("select split, dataset, metric from metrics order by all") == [
        ("eval", "g0", name) for name in ("loss", "reward", "runtime")
    ]


def test_of_two_keys_in_one_record_the_current_spelling_has_the_name(src, lake):
    both = {"completion_length": 1, "completions/mean_length": 2}
    assert load_entries(src, lake, both) == {key: key for key in both}


def test_a_key_that_is_respelled_in_mid_run_is_one_curve(src, lake):
    load_entries(src, lake, {"completion_length": 1}, {"completions/mean_length": 2})
    assert lake.rows("select metric, points from series") == [("completions/mean_length", 2)]


def variants(trainer, params=None, **curves):
    values = {name.replace("__", "/"): pl.Series(curve, dtype=pl.Float64) for name, curve in curves.items()}
    unlogged = pl.Series(dtype=pl.Float64)
    return variants_of(
        {name: name for name in values}, trainer, (params or {}).get, lambda name: values.get(name, unlogged)
    )


@pytest.mark.parametrize(
    ("params", "function_std", "variant"),
    [
        ({"version.trl": "0.26.2"}, [0.5], "within_prompt"),
        ({"version.trl": "0.26.2", "scale_rewards": "batch"}, [0.5], "batch"),
        ({"version.trl": "1.0.0"}, [0.5], "batch"),
        ({}, [0.7], "within_prompt"),
        ({}, [0.5], None),
    ],
)
def test_what_reward_std_means(params, function_std, variant):
    curves = {"reward": [1], "reward_std": [0.5], "rewards__f__mean": [1], "rewards__f__std": function_std}
    assert variants("grpo", params, **curves)["reward_std"] == variant


@pytest.mark.parametrize(
    ("trainer", "params", "kl", "variant"),
    [
        ("grpo", {}, [0.1], "k3"),
        ("grpo", {}, [0.1, -0.1], "k1"),
        ("rloo", {}, [0.1], "k1"),
        ("kto", {}, [0.1], "kto_baseline"),
        ("verl", {}, [0.1], None),
        ("verl", {}, [-0.1], "k1"),
        ("openrlhf", {"kl_estimator": "k3"}, [0.1], "k3"),
        (None, {}, [0.1], None),
    ],
)
def test_what_kl_means(trainer, params, kl, variant):
    assert variants(trainer, params, kl=kl).get("kl") == variant


@pytest.mark.parametrize(
    ("args_class", "trainer"),
    [
        ("DPOConfig", "dpo"),
        ("UnslothDPOConfig", "dpo"),
        ("OnlineDPOConfig", "online_dpo"),
        ("SDPOConfig", None),
        ("SDFTConfig", None),
        ("RewardedConfig", None),
    ],
)
def test_a_trainers_class_is_matched_whole(args_class, trainer):
    assert trainer_of((), args_class) == trainer


@pytest.mark.parametrize("key", ["Time taken: RLOOTrainer.compute_loss", "Time taken_ RLOOTrainer.generate"])
def test_a_profiled_method_names_the_trainer(key):
    series = tuple(series_of_keys(["train/reward_std", f"profiling/{key}"], "trackio", "train"))
    assert trainer_of(series, None) == "rloo"


@pytest.mark.parametrize(
    ("trainer", "params", "reward", "variant"),
    [
        ("rloo", {"version.trl": "0.22.0"}, 1, "f minus KL penalty"),
        ("rloo", {"version.trl": "0.26.2"}, 1, "f minus KL penalty"),
        ("rloo", {"version.trl": "0.27.0"}, 1, "f"),
        ("grpo", {"version.trl": "0.24.0"}, 1, "f"),
        ("rloo", {"beta": "0.05"}, 0.9, "f minus KL penalty"),
        ("rloo", {"beta": "0.05"}, 1, "f"),
        ("rloo", {}, 0.9, "f minus KL penalty"),
        ("rloo", {}, 1, "f"),
        ("rloo", {"reward_weights": "[0.9]"}, 0.9, "f weighted [0.9]"),
    ],
)
def test_rloos_reward_after_the_kl_penalty(trainer, params, reward, variant):
    curves = {"reward": [reward], "rewards__f__mean": [1], "kl": [0.1], "completions__mean_length": [20]}
    assert variants(trainer, params, **curves)["reward"] == variant


def test_the_functions_of_a_reward_are_its_variant(src, lake):
    load_entries(src, lake, {"reward": 1, "rewards/b/mean": 1, "rewards/a/mean": 0})
    assert lake.value("select variant from series where metric = 'reward'") == "a + b"
    weighted = variants("grpo", {"reward_weights": "[1.0,0.5]"}, rewards__a__mean=[], rewards__b__mean=[])
    assert weighted["reward"] == "a + b weighted [1.0,0.5]"


@pytest.mark.parametrize(
    ("metric", "trainer", "better"),
    [
        ("loss", "sft", "min"),
        ("loss", "grpo", None),
        ("loss", "sb3", None),
        ("box_loss", None, "min"),
        ("actor/pg_loss", "verl", None),
        ("reward", "verl", "max"),
        ("reward_std", "grpo", None),
        ("mAP50-95", None, "max"),
        ("mAP50(M)", None, "max"),
        ("coco/bbox_mAP_50", None, "max"),
        ("learning_rate", None, None),
    ],
)
def test_better_direction(metric, trainer, better):
    assert better_direction("eval", metric, trainer, NO_USER_RULES) == better
    assert better_direction("summary", f"eval_{metric}", trainer, NO_USER_RULES) == better


def test_the_users_rules_apply_without_the_source_files_and_are_remembered(src, lake, tmp_path):
    write_lines(src / "a" / "log.jsonl", [{"step": 1, "Score/val": 1, "val_wer": 2, "lr": 3, "x": 4}])
    write_state(src / "b", [{"step": 1, "eval_Score": 5, "eval_runtime": 1}])
    write_file(src / "b" / "eval_results.json", json.dumps({"eval_Score": 6}))
    write_lines(src / "kept.jsonl", [{"step": 1, "x": 7}])
    lake.ingest(src)
    before = lake.rows("select run_id, split, dataset, raw_key, step, value from metrics order by all")
    shutil.rmtree(src / "a")
    shutil.rmtree(src / "b")
    rules = '[aliases]\nScore = "quality"\nval_wer = "errors"\nlearning_rate = "rate"\n'
    config = write_file(tmp_path / "runlake.toml", rules + '[better]\n"qual*" = "max"\n')
    assert lake.cli("ingest", src).exit_code == 0
    assert lake.rows("select distinct metric, better from series order by all") == [
        ("errors", None),
        ("eval_quality", "max"),
        ("quality", "max"),
        ("rate", None),
        ("runtime", None),
        ("x", None),
    ]
    assert (
        lake.rows("select run_id, split, dataset, raw_key, step, value from metrics order by all") == before
    )

    config.unlink()
    write_lines(src / "c.jsonl", [{"step": 1, "test_Score": 1}])
    assert lake.cli("ingest", src).exit_code == 0
    assert metrics_of(lake)["test_Score"] == "quality"

    write_file(config, '[aliases]\nx = "y"\n[better]\nwer = "none"\n')
    assert lake.cli("ingest", src).exit_code == 0
    assert lake.rows("select metric, better from series where raw_keys = 'val_wer'") == [("wer", None)]


def test_new_built_in_rules_reach_stored_runs_whose_files_are_gone(src, lake, monkeypatch):
    write_lines(src / "a" / "log.jsonl", [{"config": {"model_id": "org/base"}}, {"step": 1, "avg_reward": 1}])
    stored = "select metric, model from series join runs using (run_id) where raw_keys = 'avg_reward'"
    with monkeypatch.context() as older:
        older.setattr("runlake.pipeline.load.built_in_digest", lambda: "older")
        older.setattr("runlake.pipeline.normalize.keys.metric_names", lambda *_: ("avg_reward",))
        older.setattr("runlake.pipeline.normalize.run_rows.model_of", lambda _: None)
        lake.ingest(src)
    assert lake.rows(stored) == [("avg_reward", None)]
    delete_logs(src / "a")
    lake.ingest(src)
    assert lake.rows(stored) == [("reward", "org/base")]


def test_an_alias_never_merges_two_curves_of_a_run(src, lake, tmp_path):
    write_file(tmp_path / "runlake.toml", '[aliases]\nmine = "loss"\n')
    write_lines(src / "a.jsonl", [{"step": 1, "loss": 1, "mine": 2}])
    write_lines(src / "b.jsonl", [{"step": 1, "mine": 3}])
    assert lake.cli("ingest", src).exit_code == 0
    assert lake.rows("select metric, value from metrics order by value") == [
        ("loss", 1),
        ("mine", 2),
        ("loss", 3),
    ]


def test_real_grpo_runs(grpo_lake):
    assert grpo_lake.value("select count(*) from metrics") == 195_360
    assert grpo_lake.value("select count(*) from series where metric = 'reward' and split = 'train'") == 5
