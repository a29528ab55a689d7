"""Where the rows lie: in tiles, in a stream, on devices or in several processes."""

from jaxlogreg.sources.chunked import Chunked, Mapped
from jaxlogreg.sources.on_device import OnDevice
from jaxlogreg.sources.processes import Joined
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.sharded import Sharded
from jaxlogreg.sources.source import Resident, Source, fieldwise
from jaxlogreg.sources.stacked import Stacked
from jaxlogreg.sources.streamed import InMemory, Streamed, Whole
