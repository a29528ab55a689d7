from . import analytic as analytic
from . import core as core
from .many import fit_many as fit_many
from .objective import add_intercept as add_intercept
from .objective import cost as cost
from .objective import logistic_loss as logistic_loss
from .results import Fit as Fit
from .results import Fits as Fits
from .single import fit as fit
from .status import FitWarning as FitWarning
from .status import Status as Status

__version__: str
