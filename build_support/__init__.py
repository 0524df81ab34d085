"""Decides what a build is for: which torch, which CUDA toolkit and which GPUs."""
