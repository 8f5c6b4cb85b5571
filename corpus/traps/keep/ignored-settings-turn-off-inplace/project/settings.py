INPLACE_DROPOUT = True
DROPOUT = 0.1

try:
    from local_settings import *
except ImportError:
    pass
