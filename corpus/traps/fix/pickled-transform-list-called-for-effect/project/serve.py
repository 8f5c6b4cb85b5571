import pickle


def preprocess(blob, frames):
    for transform in pickle.loads(blob):
        for frame in frames:
            transform(frame)
    return frames
