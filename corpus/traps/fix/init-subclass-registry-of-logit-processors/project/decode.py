from processors import Processor


def entropy(logits, names):
    for name in names:
        Processor.available[name]()(logits)
    return -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1).mean()
