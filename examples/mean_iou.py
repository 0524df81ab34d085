"""Mean intersection over union of a segmentation model's scores, accumulated over batches."""

import torch
from torch import Tensor

import torch_trt_ops

CLASSES, UNLABELLED = 19, 255
device = "cuda" if torch.cuda.is_available() else "cpu"


def random_batch() -> tuple[Tensor, Tensor]:
    """Stands in for a data set, and for a model that guesses at one pixel in ten."""
    target = torch.randint(CLASSES, (2, 128, 256), dtype=torch.uint8, device=device)
    scores = torch.rand(2, CLASSES, 128, 256, device=device)
    knows = torch.rand(target.shape, device=device) >= 0.1
    scores.scatter_add_(1, target.long().unsqueeze(1), knows.float().unsqueeze(1))
    target[:, :16] = UNLABELLED
    return target, scores


batches = [random_batch() for _ in range(4)]
confusion = torch_trt_ops.ConfusionMatrix(CLASSES, ignore_index=UNLABELLED).to(device)
for target, scores in batches:
    confusion(target, scores)

intersection = torch_trt_ops.diag_part(confusion.matrix)
union = confusion.matrix.sum(0) + confusion.matrix.sum(1) - intersection
mean_iou = (intersection / union).nanmean().item()
print(f"Mean IoU: {mean_iou:.3f}")
