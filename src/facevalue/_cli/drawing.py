"""OLD NAMES: import these from the reports."""

from facevalue._reports.diagnostics import status_lines
from facevalue._reports.page import page
from facevalue._reports.review import item_lines, review_lines

__all__ = ["item_lines", "page", "review_lines", "status_lines"]
