"""Measuring the model itself while it trains, so that the truth about a job does not come from its log."""

import statistics
from typing import Any

import torch
from datasets import DatasetDict
from transformers import AutoModelForCausalLM, TrainerCallback

from .recipes import Recipe
from .rewards import SCORES, Reply

PROBES = 10
PROMPTS = 48


def _log_probabilities(model: Any, tokens: torch.Tensor, temperature: float = 1.0) -> torch.Tensor:
    """Of every word, at each position but the first."""
    return (model(tokens).logits[:, :-1] / temperature).log_softmax(-1)


def _of_tokens(log_probabilities: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return log_probabilities.gather(-1, tokens[:, 1:, None])[..., 0]


class Probe(TrainerCallback):
    """Measures before the first step and after each tenth of the steps."""

    def __init__(self, recipe: Recipe, data: DatasetDict, trainer: Any) -> None:
        self.recipe, self.args, self.tokenizer = recipe, trainer.args, trainer.processing_class
        self.model = trainer.model
        self.reference = AutoModelForCausalLM.from_pretrained(self.model.name_or_path).eval()
        self.rows = {split: rows.to_list()[:128] for split, rows in data.items()}
        self.measured: list[dict[str, Any]] = []

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.on_step_end(args, state, control)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % (args.max_steps // PROBES):
            return
        self.model.eval()
        with torch.no_grad(), torch.random.fork_rng():
            torch.manual_seed(0)  # so that a model that has not changed measures the same
            if self.recipe.trainer in ("sft", "dpo"):
                figures = {split: self._loss(rows) for split, rows in self.rows.items()}
            else:
                figures = self._policy(state.global_step / args.max_steps)
        self.model.train()
        self.measured.append({"step": state.global_step, **figures})

    def _reply_likelihood(self, model: Any, rows: list[dict], column: str) -> tuple[torch.Tensor, int]:
        texts = [f"{row['prompt']} {row[column]} <eos>" for row in rows]
        batch = self.tokenizer(texts, padding=True, padding_side="right", return_tensors="pt")
        in_reply = batch.attention_mask[:, 1:].clone()
        in_reply[:, : len(rows[0]["prompt"].split()) - 1] = 0
        each = _of_tokens(_log_probabilities(model, batch.input_ids), batch.input_ids)
        return (each * in_reply).sum(-1), int(in_reply.sum())

    def _loss(self, rows: list[dict]) -> float:
        if self.recipe.trainer == "sft":
            likelihood, tokens = self._reply_likelihood(self.model, rows, "completion")
            return float(-likelihood.sum() / tokens)
        chosen, rejected = (
            self._reply_likelihood(self.model, rows, column)[0]
            - self._reply_likelihood(self.reference, rows, column)[0]
            for column in ("chosen", "rejected")
        )
        return float(-torch.nn.functional.logsigmoid(self.args.beta * (chosen - rejected)).mean())

    def _policy(self, progress: float) -> dict[str, Any]:
        group, temperature = self.args.num_generations, self.args.temperature
        rows = [row for row in self.rows["eval"][:PROMPTS] for _ in range(group)]
        prompts = self.tokenizer([row["prompt"] for row in rows], return_tensors="pt").input_ids
        tokens = self.model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=True,
            top_k=0,
            temperature=temperature,
            max_new_tokens=self.args.max_completion_length,
            use_cache=True,
        )
        start = prompts.shape[1]
        is_end = tokens[:, start:] == self.tokenizer.eos_token_id
        in_reply = (is_end.cumsum(-1) - is_end.long()) == 0
        own, reference = (
            _log_probabilities(model, tokens, temperature)[:, start - 1 :]
            for model in (self.model, self.reference)
        )
        texts = self.tokenizer.batch_decode(tokens[:, start:], skip_special_tokens=True)

        def scores(name: str, *, held_out: bool = False) -> list[float]:
            replies = (
                Reply(text, row["solution"], held_out, progress)
                for text, row in zip(texts, rows, strict=True)
            )
            return [SCORES[name](reply) or 0.0 for reply in replies]

        functions = {name: scores(name) for name in self.recipe.rewards}
        totals = torch.tensor(list(functions.values())).sum(0).view(-1, group)
        return {
            "reward": float(totals.mean()),
            "held_out_reward": sum(statistics.fmean(scores(name, held_out=True)) for name in functions),
            "functions": {name: statistics.fmean(values) for name, values in functions.items()},
            "accuracy": statistics.fmean(scores("accuracy")),
            "flat_groups": float((totals.std(-1) < 1e-6).float().mean()),
            "cut_off": float((~is_end.any(-1)).float().mean()),
            "length": float(in_reply.sum(-1).float().mean()),
            "entropy": float(-(own.exp() * own).sum(-1)[in_reply].mean()),
            "kl": float((own.exp() * (own - reference)).sum(-1)[in_reply].mean()),
        }
