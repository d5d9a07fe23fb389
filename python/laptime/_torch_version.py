"""The release of the torch that the job has imported."""

import re

import torch

# torch's own comparisons import `packaging`, which older versions do not install.
RELEASE = tuple(int(number) for number in re.findall(r"\d+", torch.__version__)[:2])
