"""The mixture's risk and its gradient under `torch.compile`."""

import jax
import torch


def risk_and_gradient(table, logits):
    """A run for the clock, on the device that JAX uses. Its first call compiles."""
    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    table = torch.tensor(table, device=device)
    logits = torch.tensor(logits, device=device, requires_grad=True)
    torch.compiler.reset()

    @torch.compile(dynamic=False)
    def risk(table, logits):
        return -torch.logsumexp(table + torch.log_softmax(logits, -1), -1).mean()

    def run():
        value = risk(table, logits)
        (gradient,) = torch.autograd.grad(value, logits)
        return value.item(), gradient.cpu().numpy()

    return run
