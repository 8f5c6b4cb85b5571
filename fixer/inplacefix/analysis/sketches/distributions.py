"""What `torch.distributions` saves. The finder reads this outline; nothing runs it."""

import torch


class Normal:
    def __init__(self, loc, scale, validate_args=None):
        self.loc = self.mean = loc
        self.scale = self.stddev = scale

    def sample(self, sample_shape=()):
        return torch.randn_like(self.loc + self.scale)

    def rsample(self, sample_shape=()):
        return self.loc + self.sample() * self.scale

    def log_prob(self, value):
        return (value - self.loc) ** 2 / self.scale**2 - torch.log(self.scale)

    def entropy(self):
        return torch.log(self.scale)


class Categorical:
    def __init__(self, probs=None, logits=None, validate_args=None):
        if logits is None:
            self.probs = probs / probs.sum(-1)
            self.logits = torch.log(self.probs)
        else:
            self.logits = logits - logits.logsumexp(-1)
            self.probs = self.logits.softmax(-1)

    def sample(self, sample_shape=()):
        return torch.multinomial(self.probs, 1)

    def log_prob(self, value):
        return self.logits.gather(-1, value.long().unsqueeze(-1))

    def entropy(self):
        return -(self.logits * self.probs).sum(-1)


class Bernoulli:
    def __init__(self, probs=None, logits=None, validate_args=None):
        self.logits = torch.log(probs.clamp(0, 1)) if logits is None else logits

    def sample(self, sample_shape=()):
        return torch.rand_like(self.logits)

    def log_prob(self, value):
        return -torch.nn.functional.binary_cross_entropy_with_logits(self.logits, value)

    def entropy(self):
        return -self.log_prob(self.logits.sigmoid())
