from . import analytic as analytic
from . import core as core
from . import datasets as datasets
from . import plots as plots
from .checks.compare_routes import compare as compare
from .checks.run import assert_derivatives as assert_derivatives
from .checks.run import check_derivatives as check_derivatives
from .fitting.chunks import fit_chunks as fit_chunks
from .fitting.groups import fit_groups as fit_groups
from .fitting.many import fit_many as fit_many
from .fitting.single import fit as fit
from .inference.bootstraps import bootstrap as bootstrap
from .inference.likelihood import likelihood_ratio_test as likelihood_ratio_test
from .inference.permutations import permutation_test as permutation_test
from .inference.profiles import profile_intervals as profile_intervals
from .inference.scans import scan as scan
from .inference.validation import cross_validate as cross_validate
from .objective import add_intercept as add_intercept
from .objective import cost as cost
from .objective import logistic_loss as logistic_loss
from .results.fits import Fit as Fit
from .results.fits import Fits as Fits
from .results.fits import load as load
from .status import FitWarning as FitWarning
from .status import Status as Status
from .tables import read_table as read_table

__version__: str
