"""Balance a pole on a cart by Q-learning, with a replay buffer and a target network.

The dynamics are those of Barto, Sutton and Anderson (1983). An episode ends when the pole tilts by
12 degrees, when the cart leaves the track, or after 500 steps.
"""

import copy
import math

import numpy as np
from comparison import compare, predict_in_pytorch

import chainrule

DISCOUNT = 0.98
BATCH_SIZE = 64
LEARNING_RATE = 0.002
TARGET_UPDATE_INTERVAL = 50
MAX_EPISODE_LENGTH = 500
RESET_PROBABILITY = 0.01  # in training, so that a good policy still sees varied states
ONE_HOT_ACTIONS = np.eye(2, dtype=np.float32)
STATE_SCALE = np.array([2.4, 2, 0.21, 2], np.float32)


def advance_cart(state, action):
    """Return the state 20 ms later, the reward, and whether the episode has failed."""
    _, velocity, angle, angular_velocity = (state * STATE_SCALE).tolist()
    sine = math.sin(angle)
    cosine = math.cos(angle)
    push = ((10 if action else -10) + 0.05 * angular_velocity**2 * sine) / 1.1
    angular_acceleration = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - cosine**2 / 11))
    acceleration = push - 0.05 * angular_acceleration * cosine / 1.1
    rates = np.array([velocity, acceleration, angular_velocity, angular_acceleration], np.float32)
    state = state + 0.02 * rates / STATE_SCALE
    offset, _, tilt, _ = map(abs, state.tolist())
    return state, 0.1 - 0.05 * (offset + tilt), max(offset, tilt) > 1


def reset_cart(rng):
    return rng.uniform(-0.3, 0.3, 4).astype(np.float32)


def create_network():
    return chainrule.Network([4, 64, 64, 2], "relu", "huber")


class ChainruleAgent:
    def __init__(self, step_count):
        self.network = create_network()
        self.target_network = self.network.copy()
        self.settings = {
            "learning_rate": LEARNING_RATE,
            "schedule": "cosine",
            "total_steps": step_count,
        }

    def predict(self, states):
        return self.network.predict(states)

    def learn(self, states, actions, rewards, next_states, discounts):
        targets = rewards + discounts * np.maximum(*self.target_network.predict(next_states).T)
        mask = ONE_HOT_ACTIONS.take(actions, axis=0)  # only the chosen action has a target
        self.network.train_batch(states, mask * targets[:, None], mask, **self.settings)

    def update_target(self):
        self.target_network.model.assign_parameters(self.network.model.parameters)


class PyTorchAgent:
    def __init__(self, step_count):
        import torch

        self.module = create_network().to_torch()
        self.target_module = copy.deepcopy(self.module)
        self.optimizer = torch.optim.Adam(self.module.parameters(), LEARNING_RATE, fused=True)
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, step_count)

    def predict(self, states):
        return predict_in_pytorch(self.module, states)

    def learn(self, states, actions, rewards, next_states, discounts):
        import torch

        next_values = np.maximum(*predict_in_pytorch(self.target_module, next_states).T)
        targets = torch.from_numpy(rewards + discounts * next_values)
        values = self.module(torch.from_numpy(states)).gather(1, torch.from_numpy(actions)[:, None])
        self.optimizer.zero_grad()
        torch.nn.functional.huber_loss(values[:, 0], targets).backward()
        self.optimizer.step()
        self.schedule.step()

    def update_target(self):
        self.target_module.load_state_dict(self.module.state_dict())


def measure_episode_length(agent, rng):
    state = reset_cart(rng)
    for length in range(1, MAX_EPISODE_LENGTH):
        state, _, has_failed = advance_cart(state, agent.predict(state[None]).argmax())
        if has_failed:
            return length
    return MAX_EPISODE_LENGTH


def train_agent(agent_class, step_count, seed=0):
    """Make one update for each step of the cart. Return the greedy policy's mean episode length."""
    agent = agent_class(step_count)
    rng = np.random.default_rng(seed)
    states, next_states = np.zeros((2, step_count, 4), np.float32)
    rewards, discounts = np.zeros((2, step_count), np.float32)
    actions = np.zeros(step_count, np.int64)
    replay_buffer = states, actions, rewards, next_states, discounts
    state = reset_cart(rng)
    for step in range(step_count):
        explores = rng.random() < max(0.1, 1 - 4 * step / step_count)
        action = rng.integers(2) if explores else agent.predict(state[None]).argmax()
        next_state, reward, has_failed = advance_cart(state, action)
        states[step] = state
        actions[step] = action
        next_states[step] = next_state
        rewards[step] = 0 if has_failed else reward
        discounts[step] = 0 if has_failed else DISCOUNT
        state = reset_cart(rng) if has_failed or rng.random() < RESET_PROBABILITY else next_state
        rows = rng.integers(step + 1, size=BATCH_SIZE)
        agent.learn(*(array.take(rows, axis=0) for array in replay_buffer))
        if step % TARGET_UPDATE_INTERVAL == 0:
            agent.update_target()
    return np.mean([measure_episode_length(agent, rng) for _ in range(10)])


if __name__ == "__main__":
    compare(
        __doc__,
        lambda step_count: train_agent(ChainruleAgent, step_count),
        lambda step_count: train_agent(PyTorchAgent, step_count),
        10_000,
        "mean episode length {:.0f} of 500",
    )
