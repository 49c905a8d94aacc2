"""When this process imported anypickle. A library's newer file may not be the one that it runs."""

import time  # noqa: TID251  (it only spares comparing every library with its files)

IMPORTED_AT = time.time()
