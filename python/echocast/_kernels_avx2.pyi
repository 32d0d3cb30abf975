from echocast._kernels_baseline import *  # noqa: F403
