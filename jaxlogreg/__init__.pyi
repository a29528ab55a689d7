from . import analytic as analytic
from . import core as core
from . import datasets as datasets
from . import plots as plots
from .checks import assert_derivatives as assert_derivatives
from .checks import check_derivatives as check_derivatives
from .comparison import compare as compare
from .groups import fit_groups as fit_groups
from .many import fit_many as fit_many
from .objective import add_intercept as add_intercept
from .objective import cost as cost
from .objective import logistic_loss as logistic_loss
from .results import Fit as Fit
from .results import Fits as Fits
from .single import fit as fit
from .statistics.bootstraps import bootstrap as bootstrap
from .statistics.likelihood import likelihood_ratio_test as likelihood_ratio_test
from .statistics.permutations import permutation_test as permutation_test
from .statistics.profiles import profile_intervals as profile_intervals
from .statistics.scans import scan as scan
from .statistics.validation import cross_validate as cross_validate
from .status import FitWarning as FitWarning
from .status import Status as Status
from .storage import load as load
from .streams import fit_chunks as fit_chunks
from .tables import read_table as read_table

__version__: str
