from . import analytic as analytic
from .objective import add_intercept as add_intercept
from .objective import cost as cost
from .objective import logistic_loss as logistic_loss

__version__: str
