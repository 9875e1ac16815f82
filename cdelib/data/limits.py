"""The largest input that cdelib accepts. Each is checked before the costly work that it guards."""

MAX_IMAGE_PIXELS = 175_000_000  # just under the size at which Pillow itself refuses
MAX_IMAGE_BYTES = 2_000_000_000
MAX_TABLE_BYTES = 500_000_000  # for a workbook, once unpacked
MAX_TABLE_ROWS = 2_000_000
MAX_TABLE_COLUMNS = 1_000
