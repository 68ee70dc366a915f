"""Lease GPUs, and queue jobs, through the gpu-lease program."""

from gpu_lease._jobs import Gpu, Job, Status, status, submit, wait
from gpu_lease._lease import Lease, acquire
from gpu_lease._program import Busy, CudaInitialized, Error

__all__ = [
    "Busy",
    "CudaInitialized",
    "Error",
    "Gpu",
    "Job",
    "Lease",
    "Status",
    "acquire",
    "status",
    "submit",
    "wait",
]
