"""The lines that training programs print, other than the Trainer."""

RAY = "\x1b[36m(TaskRunner pid=41)\x1b[0m "
FAIRSEQ = "2025-01-02 03:04:05 | INFO | "
# A writer's line for a step and a value, and the key under which that value is stored.
WRITERS = {
    "verl": (RAY + "step:{0} - actor/lr:1e-06 - critic/score/mean:np.float64({1})", "critic/score/mean"),
    "openrlhf": ("INFO 01-02 03:04:05 ppo.py:5] ✨ Global step {0}: {{'kl': 0.0, 'reward': {1}}}", "reward"),
    "torchtune": ("Step {0} | loss:tensor({1}, device='cuda:0') lr:3e-06 ", "loss"),
    "torchtune's bar": ("\r1|{0}|Loss: {1}:   5%|▌   | {0}/60 [00:01<00:20,  1.00it/s]", "loss"),
    "torchtitan": (
        "[rank0]:[titan] 2025-01-02 03:04:05,678 - root - INFO - \x1b[31mstep: {0:2}  "
        "\x1b[32mloss: {1:8.5f}  \x1b[36mmemory:  1.39GiB(1.46%)  "
        "\x1b[34mtps: 7,432  \x1b[35mmfu: N/A\x1b[39m",
        "loss",
    ),
    "megatron": (
        "3:  [2025-01-02 03:04:05] iteration {0:8}/     100 | consumed samples:   64 | lm loss: {1:E} |",
        "lm loss",
    ),
    "fairseq": (FAIRSEQ + "train_inner | epoch 001:  {0} / 90 loss={1}, num_updates={0}, wall=6", "loss"),
    "fairseq's JSON": (FAIRSEQ + 'train_inner | {{"epoch": 1, "loss": "{1}", "num_updates": "{0}"}}', "loss"),
    "nanogpt": ("iter {0}: loss {1:.4f}, time 812.10ms, mfu -100.00%", "loss"),
    "build-nanogpt": ("{0} train {1:.6f}", "loss"),
    "its console": (
        "step {0:5} | loss: {1:.6f} | lr 6.0e-04 | norm: 1.0 | dt: 9.10ms | tok/sec: 5.1",
        "loss",
    ),
    "llm.c": ("s:{0} trl:{1:.4f} lr:0.000100 norm:1.000", "loss"),
    "modded-nanogpt": ("step:{0}/90 train_loss:{1:.4f} train_time:12ms step_avg:nanms", "train_loss"),
    "nanochat": ("step {0:05}/00090 (2.00%) | loss: {1:.6f} | dt: 9.10ms | tok/sec: 1,024", "loss"),
    "ms-swift": (
        "{{'loss': {1}, 'learning_rate': 1e-05, 'epoch': 0.1, 'global_step/max_steps': '{0}/90', "
        "'percentage': '2.00%', 'elapsed_time': '4s'}}",
        "loss",
    ),
}
COURSE = [(2, 2.5), (4, 1.25), (6, 0.125)]


def lines_of(writer, course=COURSE):
    return "".join(WRITERS[writer][0].format(*point) + "\n" for point in course)
