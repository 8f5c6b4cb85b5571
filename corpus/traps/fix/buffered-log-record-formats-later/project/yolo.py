import logging

import torch
import torch.nn as nn

log = logging.getLogger(__name__)


class SizeHead(nn.Linear):
    def forward(self, cells):
        wh = torch.exp(super().forward(cells))
        log.info("largest box %s", wh)
        wh.clamp_(max=1.2)
        return wh
