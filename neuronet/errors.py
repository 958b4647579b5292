"""What the library raises. The commands print these as one line, without a traceback."""


class NeuroNetError(Exception):
    """A failure whose message tells the user the cause."""


class InputError(NeuroNetError, ValueError):
    """A description, array, option or data file that cannot be used."""


class ModelFileError(InputError):
    """A `.nnw` file that cannot be loaded."""


class DeviceError(NeuroNetError, RuntimeError):
    """No working OpenCL device, too little memory on it, or a failed build or launch."""


class NonFiniteError(NeuroNetError, ArithmeticError):
    """An output, loss or weight has stopped being finite."""
