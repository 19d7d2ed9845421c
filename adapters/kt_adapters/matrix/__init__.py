"""Matrix, with matrix-nio for its encryption. Importing this package does not import that SDK."""

from kt_adapters.matrix.settings import USER_ID, MatrixSettings
from kt_adapters.spec import AdapterSpec

_CLASS = "kt_adapters.matrix.adapter:MatrixAdapter"
SPEC = AdapterSpec(MatrixSettings, _CLASS, USER_ID, ids_differ=True, extra="matrix")
