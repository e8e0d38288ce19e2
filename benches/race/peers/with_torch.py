"""PyTorch: tensors made once, batches cut once, fused Adam."""
from collections.abc import Callable, Sequence

import torch
from harness.problem import Array, Problem, Trainer, Weights
from torch import Tensor

torch.set_flush_denormal(True)

Tree = dict[str, Tensor]


def network(weights: Tree, name: str, x: Tensor,
            activation: Callable[[Tensor], Tensor] = torch.tanh) -> Tensor:
    layers = sum(key.startswith(f"{name}.") for key in weights) // 2
    for i in range(layers):
        x = torch.nn.functional.linear(activation(x) if i else x, weights[f"{name}.{i}.weight"],
                                       weights[f"{name}.{i}.bias"])
    return x


def trainer(problem: Problem, loss: Callable[..., Tensor], data: Sequence[Array]) -> Trainer:
    """Adam on `loss(weights, *data)`; batches are cut along the first axis of `data`."""
    def put(value: Array) -> Tensor:
        return torch.tensor(value.astype(problem.dtype) if value.dtype.kind == "f" else value)

    def leaves(weights: Weights) -> Tree:
        return {name: put(value).requires_grad_() for name, value in weights.items()}

    whole = [put(part) for part in data]
    batches = list(zip(*(part.chunk(problem.steps_per_epoch) for part in whole)))

    def evaluate(weights: Weights) -> tuple[float, Weights]:
        tree = leaves(weights)
        value = loss(tree, *whole)
        gradient = torch.autograd.grad(value, list(tree.values()))
        return value.item(), {name: part.numpy() for name, part in zip(tree, gradient)}

    def train(epochs: int) -> Weights:
        tree = leaves(problem.weights)
        adam = torch.optim.Adam(tree.values(), lr=problem.plan.rate, fused=True)
        for _ in range(epochs):
            for batch in batches:
                adam.zero_grad()
                loss(tree, *batch).backward()
                adam.step()
        return {name: value.detach().numpy() for name, value in tree.items()}

    return Trainer(evaluate, train)
