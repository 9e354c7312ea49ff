- id: facevalue
  name: facevalue
  description: Check saved MCP listings for concealed text. Starts no server unless you add --yes.
  entry: facevalue scan
  language: python
  files: '(^|/)mcp-listings/.+\.jsonl?$|\.listing\.jsonl?$'
  # One run, so that there is one report and tool names are compared across all the files.
  require_serial: true
