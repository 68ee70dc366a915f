"""Lease GPUs, and queue jobs, through the gpu-lease program."""

from gpu_lease._jobs import Gpu, Job, Status, history, kill, logs, status, wait
from gpu_lease._lease import Lease, acquire
from gpu_lease._program import AlreadyLeased, Busy, CudaInitialized, Error
from gpu_lease._submit import submit

__all__ = [
    "AlreadyLeased",
    "Busy",
    "CudaInitialized",
    "Error",
    "Gpu",
    "Job",
    "Lease",
    "Status",
    "acquire",
    "history",
    "kill",
    "logs",
    "status",
    "submit",
    "wait",
]
