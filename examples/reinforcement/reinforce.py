"""REINFORCE (Williams, 1992): play, then make each action likelier the more discounted return followed it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import torch
from lightning import LightningDataModule, LightningModule
from torch import Tensor
from torch.distributions import Categorical
from torch.utils.data import DataLoader

from kindling import UserError
from kindling.networks.mlp import MLP

LONGEST = 1000  # steps, where the environment sets no limit
VALIDATION, TEST, TRAINING = 0, 2**20, 2**21  # where the seeds of each kind of episode begin, so that none is shared

Environment = str | Callable[[], gym.Env]  # a registered name, or a class


class Episodes(LightningDataModule):
    """An agent makes its own data by playing. A batch holds only the seeds from which its episodes start."""

    def __init__(self, batch_size: int, updates_per_epoch: int, validation: int, test: int) -> None:
        super().__init__()
        self.save_hyperparameters()

    def train_dataloader(self) -> DataLoader:
        count = self.hparams.batch_size * self.hparams.updates_per_epoch
        return DataLoader(range(count), batch_size=self.hparams.batch_size, collate_fn=fresh_seeds)

    def val_dataloader(self) -> DataLoader:
        return DataLoader(range(VALIDATION, VALIDATION + self.hparams.validation), batch_size=self.hparams.validation)

    def test_dataloader(self) -> DataLoader:
        return DataLoader(range(TEST, TEST + self.hparams.test), batch_size=self.hparams.test)

    def predict_dataloader(self) -> DataLoader:
        return self.test_dataloader()


def fresh_seeds(numbers: list[int]) -> Tensor:
    return TRAINING + torch.randint(2**30, ()) + torch.tensor(numbers)


@dataclass
class Episode:
    observations: list[np.ndarray]
    actions: list[int] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class Reinforce(LightningModule):
    def __init__(
        self,
        env: Environment,
        max_steps: int | None,
        discount: float,
        entropy: float,
        width: int,
        depth: int,
        lr: float,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["env"] if callable(env) else [])  # The checkpoint stays plain data.
        self.env, self.envs = env, [make(env, max_steps)]
        observations, actions = self.envs[0].observation_space, self.envs[0].action_space
        self.network = MLP(observations.shape[0], int(actions.n), width=width, depth=depth)

    def forward(self, observations: list[np.ndarray]) -> Tensor:  # -> logits [observations, actions]
        return self.network(torch.as_tensor(np.array(observations, dtype=np.float32), device=self.device))

    @torch.no_grad()
    def play(self, seeds: Tensor, *, policy: float = 1.0, chance: float = 1.0) -> list[Episode]:
        """Episodes side by side, so that one pass through the network serves a step of each.

        An action is the largest logit after Gumbel noise is added, which is a draw from their softmax. With
        `chance=0` it is the likeliest action, and with `policy=0` a random one.
        """
        self.envs += [make(self.env, self.hparams.max_steps) for _ in range(len(seeds) - len(self.envs))]
        envs, generator = self.envs[: len(seeds)], np.random.default_rng(seeds.tolist())
        episodes = [Episode([env.reset(seed=seed)[0]]) for env, seed in zip(envs, seeds.tolist(), strict=True)]
        running = list(zip(envs, episodes, strict=True))
        while running:
            logits = self([episode.observations[-1] for _, episode in running]).float().cpu().numpy()
            actions = (policy * logits + chance * generator.gumbel(size=logits.shape)).argmax(axis=1).tolist()
            playing, running = running, []
            for (env, episode), action in zip(playing, actions, strict=True):
                observation, reward, ended, cut_off, _ = env.step(action + int(env.action_space.start))
                episode.actions.append(action)
                episode.rewards.append(float(reward))
                if not (ended or cut_off):
                    episode.observations.append(observation)
                    running.append((env, episode))
        return episodes

    def training_step(self, seeds: Tensor) -> Tensor:
        episodes = self.play(seeds)
        self.log("train/return", mean_return(episodes), on_step=False, on_epoch=True)
        policy = Categorical(logits=self([seen for episode in episodes for seen in episode.observations]))
        actions = torch.tensor([action for episode in episodes for action in episode.actions], device=self.device)
        returns = [value for episode in episodes for value in discounted(episode.rewards, self.hparams.discount)]
        returns = torch.tensor(returns, device=self.device)  # [steps]
        advantage = (returns - returns.mean()) / (returns.std(correction=0) + 1e-8)
        return -(advantage * policy.log_prob(actions) + self.hparams.entropy * policy.entropy()).mean()

    def validation_step(self, seeds: Tensor) -> None:
        """Actions are drawn, as in training: a policy that does well despite chance has a margin."""
        self.log("val/return", mean_return(self.play(seeds)), sync_dist=True, prog_bar=True)

    def test_step(self, seeds: Tensor) -> None:
        self.log("test/return", mean_return(self.play(seeds, chance=0)))
        self.log("test/return_random", mean_return(self.play(seeds, policy=0)))

    def predict_step(self, seeds: Tensor) -> dict[str, list]:
        return {"seed": seeds.tolist(), "return": [sum(episode.rewards) for episode in self.play(seeds, chance=0)]}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=self.hparams.lr)


def make(env: Environment, max_steps: int | None) -> gym.Env:
    if isinstance(env, str) and ":" in env:  # Gymnasium would import a module that `trust` has not allowed.
        raise UserError("Name your own environment as 'model.env={_target_:your_module.YourEnv,_partial_:true}'.")
    try:
        made = gym.make(env, max_episode_steps=max_steps) if isinstance(env, str) else env()
    except gym.error.Error as error:
        raise UserError(f"model.env={env}: {error}") from error
    if not isinstance(made.action_space, gym.spaces.Discrete):
        raise UserError(f"model.env: expected discrete actions, got {made.action_space}. Try model.env=CartPole-v1.")
    own_limit = made.spec and made.spec.max_episode_steps
    limited = gym.wrappers.TimeLimit(made, max_steps or own_limit or LONGEST)
    return gym.wrappers.FlattenObservation(limited)  # A discrete state becomes one-hot.


def discounted(rewards: list[float], discount: float) -> list[float]:
    """For each step, its reward plus `discount` times the next step's return."""
    returns = [0.0]
    for reward in reversed(rewards):
        returns.append(reward + discount * returns[-1])
    return returns[:0:-1]


def mean_return(episodes: list[Episode]) -> float:
    return sum(sum(episode.rewards) for episode in episodes) / len(episodes)
