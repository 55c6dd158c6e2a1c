import os
def K(name, default): return type(default)(os.environ.get(name, default))
