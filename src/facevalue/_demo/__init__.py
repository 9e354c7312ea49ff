"""The server that `facevalue demo` scans."""
