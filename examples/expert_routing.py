"""A mixture-of-experts layer that never waits for the GPU, so that a CUDA graph can hold it."""

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_trt_ops

EXPERTS, TOP_K, TOKENS, WIDTH, HIDDEN = 64, 4, 128, 128, 256
device = "cuda" if torch.cuda.is_available() else "cpu"


def random_weight(*shape: int) -> Tensor:
    """Laid out as nn.Linear's, and returned as the right operand of a product."""
    return (torch.randn(shape, device=device) / shape[-1] ** 0.5).bfloat16().mT


router = random_weight(EXPERTS, WIDTH)
up, down = random_weight(EXPERTS, HIDDEN, WIDTH), random_weight(EXPERTS, WIDTH, HIDDEN)


def route(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's experts and their shares of its result, both [tokens, TOP_K]."""
    scores, experts = (tokens @ router).float().topk(TOP_K)
    return experts, scores.softmax(-1)


def expert_layer(tokens: Tensor) -> Tensor:
    experts, shares = route(tokens)
    ends, order, inverse = torch_trt_ops.counting_sort(experts, EXPERTS, torch.int32)
    grouped = tokens.index_select(0, order // TOP_K)
    hidden = F.silu(F.grouped_mm(grouped, up, offs=ends))
    answers = F.grouped_mm(hidden, down, offs=ends).index_select(0, inverse)
    return (answers.view(-1, TOP_K, WIDTH) * shares.unsqueeze(-1)).sum(1)


def loop_over_experts(tokens: Tensor) -> Tensor:
    experts, shares = route(tokens)
    total = torch.zeros_like(tokens, dtype=torch.float32)
    for expert in range(EXPERTS):
        rows, choices = (experts == expert).nonzero(as_tuple=True)
        answers = F.silu(tokens[rows] @ up[expert]) @ down[expert]
        total[rows] += answers * shares[rows, choices].unsqueeze(-1)
    return total


tokens = torch.randn(TOKENS, WIDTH, dtype=torch.bfloat16, device=device)
result = expert_layer(tokens)
# On other GPUs, PyTorch's grouped_mm reads `ends` on the host.
if tokens.is_cuda and torch.cuda.get_device_capability()[0] in (9, 10):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = expert_layer(tokens)
    tokens.normal_()  # the next step's tokens, which choose other experts
    graph.replay()

difference = (result - loop_over_experts(tokens)).abs().max().item()
print(f"Largest difference from a loop over the experts: {difference:.4f}")
