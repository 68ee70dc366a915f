"""A Jupyter kernel that leases GPUs at its first cell.

The process that Jupyter starts is the keeper, which stays outside the lease. It forks the kernel,
and at the kernel's request starts `gpu-lease run` with a holder as its command. The kernel then
joins the holder's job, and so is fenced and stopped with it.
"""
